"""Reports of code quality metrics, similar to those of Mesa's shader-db, and their comparison."""
