"""From a plan of primitives to machine code: stages, their schedule, and LLVM."""
