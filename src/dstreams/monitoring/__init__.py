"""Watches a running job, for the log, the terminal and the dashboard."""
