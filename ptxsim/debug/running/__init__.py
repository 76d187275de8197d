"""Runs a launch on one clock, forwards and back, and names its threads and stops."""
