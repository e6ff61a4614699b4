"""Proving a rule with an SMT solver. docs/proving.md says what a proof covers.

`obligation.py` evaluates both sides of the rule symbolically, `search.py` looks for inputs on
which they differ, and `prover.py` turns the outcome into a result.
"""
