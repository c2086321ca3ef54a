"""What a source of your own is written with."""
