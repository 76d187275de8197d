"""What decides where the run stops: breakpoints, watchpoints, steps and searches of the past."""
