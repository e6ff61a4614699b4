"""The selection graph: SSA on values that fit registers."""
