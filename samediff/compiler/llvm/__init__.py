"""The only part of the compiler that knows LLVM."""
