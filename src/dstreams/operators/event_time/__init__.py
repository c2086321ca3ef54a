"""Event time: watermarks, and the operators whose state they close."""
