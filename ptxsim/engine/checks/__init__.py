"""Findings: races, uninitialised values and misused barriers.

A finding must be real. Wherever the checks know too little, they assume that an access was ordered and
that a value was defined.
"""

from ptxsim.engine.observers import Observer


def observers() -> list[Observer]:
    """Fresh observers, for one launch or for all the steps of one launch file."""
    from ptxsim.engine.checks.observer import Checks

    return [Checks()]
