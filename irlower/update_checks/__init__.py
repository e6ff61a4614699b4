"""Regenerates the CHECK lines of a lit test from the output of its RUN lines."""
