"""The graph passes. pipeline.py gives their order."""
