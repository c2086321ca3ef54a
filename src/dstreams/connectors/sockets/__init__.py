"""Lines from a TCP server."""
