"""What there is to see and change at a stop: frames, names, variables and their values."""
