"""Findings: races, uninitialised values and misused barriers.

A finding must be real. Wherever the checks know too little, they assume that an access was ordered and
that a value was defined.
"""
