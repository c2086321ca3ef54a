"""`updateStateByKey` and `mapWithState`."""
