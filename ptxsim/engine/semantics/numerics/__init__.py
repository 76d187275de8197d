"""Floating-point formats, rounding and approximations, for the emitters to share."""
