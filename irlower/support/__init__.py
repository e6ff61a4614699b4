"""Utilities that are independent of GPUs and LLVM."""
