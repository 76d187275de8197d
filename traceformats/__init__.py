"""Profiler output and generated sources."""
