"""Target description: processor features, instruction tables, operand constraints and the ABI."""
