"""A stand-in until every import has moved."""

from ptxsim.suggest import closest

__all__ = ["closest"]
