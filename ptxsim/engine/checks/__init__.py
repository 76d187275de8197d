"""Findings: races, uninitialised values and misused barriers."""

from ptxsim.engine.observers import Observer


def observers() -> list[Observer]:
    """Fresh observers, for one launch or for all the steps of one launch file."""
    return []
