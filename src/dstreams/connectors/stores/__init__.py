"""What the sinks of databases share."""
