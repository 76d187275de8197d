"""Whole programs: CUDA's runtime and driver APIs, served to processes that run on the host."""
