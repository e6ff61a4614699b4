"""The LLVM IR reader, the in-memory IR and the selection graph."""
