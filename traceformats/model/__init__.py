"""The tables of a trace, which the readers fill and the analyses read."""
