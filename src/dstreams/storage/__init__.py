"""Bytes on disk: durable writes, checksummed records and ranges of lines."""
