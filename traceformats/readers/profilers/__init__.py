"""A module for each format but CSV and CTF, named PROFILER_CONTAINER, with `read(source, out)`."""
