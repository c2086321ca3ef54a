"""Follows the content of files that are renamed, copied, truncated or compressed."""
