"""A checkpoint at an fsspec URL."""
