"""What the sources and sinks of outside services share."""
