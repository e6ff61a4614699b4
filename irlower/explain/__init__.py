"""Explains why each instruction was selected, as terminal text or an HTML report.

`compilation_trace` records a real compilation, and `explanation` converts the trace to the objects
in `model`. `terminal` and `html_report` only format those.
"""
