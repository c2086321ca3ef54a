"""`python -m benchmarks --help` runs these. docs/benchmarks.md has the method."""
