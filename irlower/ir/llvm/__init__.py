"""The reader of LLVM IR, as text or bitcode."""
