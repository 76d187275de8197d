"""Bytes, lines, JSON and SQLite, whichever profiler wrote them."""
