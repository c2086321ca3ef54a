"""HBase as a sink."""
