"""Reads the bytecode of steps, and translates it to the tree of `dstreams.lifting.ir`."""
