"""The folder of a run: its plan, its manifest, and the files that they list."""
