"""Output: assembly text, machine code and ELF objects."""
