"""CTF 1.8: `metadata` parses TSDL, `decoder` and `streams` read any trace, and the rest know ROCm's."""
