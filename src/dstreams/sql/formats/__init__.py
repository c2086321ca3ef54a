"""The languages that functions read and write: Java's regular expressions, JSON and CSV."""
