"""The passes over machine IR. pipeline.py gives their order."""
