"""DataFrames. SQLFrame turns their methods into SQL, and DuckDB runs it over Arrow tables."""
