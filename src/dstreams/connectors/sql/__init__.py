"""SQL tables as a sink."""
