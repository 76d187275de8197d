"""The simulator: warps compiled to machine code."""
