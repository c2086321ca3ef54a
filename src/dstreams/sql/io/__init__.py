"""`spark.read` and `df.write`, and the formats that they share with streaming queries."""
