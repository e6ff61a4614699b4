"""Instruction selection: the rule language, its matcher generator, and the selector."""
