"""What an op function is, and the ways and modes in which it is called."""
