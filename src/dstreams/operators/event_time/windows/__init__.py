"""`windowAggregate`: fixed windows and sessions, over rows and frames."""
