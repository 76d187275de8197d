"""One reader for the CSV of every profiler, which goes by the titles of the columns."""
