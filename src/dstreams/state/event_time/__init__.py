"""The rules of the operators that work in event time, for rows and for frames."""
