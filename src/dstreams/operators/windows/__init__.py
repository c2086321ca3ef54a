"""Windows by time of arrival."""
