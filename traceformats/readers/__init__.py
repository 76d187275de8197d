"""Turns what profilers write into the tables of `traceformats.model`. `runs.reading.read` is the way in."""
