"""The rule compiler, which translates rule files to the Python source of a matcher."""
