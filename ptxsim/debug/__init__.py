"""Breakpoints, watchpoints, history, expressions and the console."""
