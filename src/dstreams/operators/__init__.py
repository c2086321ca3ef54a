"""What streams can do with state, in a folder for each kind of operator."""
