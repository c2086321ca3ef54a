"""Where tasks run. A backend starts workers and carries messages; it decides nothing."""
