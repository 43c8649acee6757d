"""LLVM text to object code, and object code to addresses in this process."""
