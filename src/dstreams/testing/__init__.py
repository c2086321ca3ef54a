"""Test a streaming job batch by batch, with no real clock and no worker process."""
