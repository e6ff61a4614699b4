"""Instruction scheduling within each block, to hide latency within a register budget."""
