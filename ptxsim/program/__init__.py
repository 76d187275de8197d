"""The resolved program, which the simulator and the debugger read, and its analyses."""
