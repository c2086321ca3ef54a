"""The classes that a streaming program is written with."""
