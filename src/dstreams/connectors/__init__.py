"""Sources and sinks, in a folder for each outside system."""
