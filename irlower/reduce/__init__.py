"""Test case reduction: shrinks IR while a compiler fails on it in the same way."""
