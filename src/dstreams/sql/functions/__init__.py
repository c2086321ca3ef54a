"""The families of functions. Every module here is loaded into the table."""
