"""Compiled programs: the PTX inside them, and what their ELF files say."""
