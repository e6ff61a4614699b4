"""Lowering of LLVM IR to the selection graph, for one target."""
