"""The DStream graph, the clock, windows, and the commit of a batch."""
