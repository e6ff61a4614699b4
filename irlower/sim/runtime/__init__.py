"""The state that the interpreter and the emulator share: inputs, memory, textures and results."""
