"""SQL inside `foreachRDD`. Only the `duck` package needs the `sql` extra, and it loads on use."""
