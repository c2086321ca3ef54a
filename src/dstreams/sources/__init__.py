"""Where a stream's input comes from, one file per outside system."""
