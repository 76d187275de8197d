"""A stand-in until every import has moved."""

from ptxsim.checker.model.module import Scope, Symbol
from ptxsim.syntax.tokens import DIGITS

__all__ = ["DIGITS", "Scope", "Symbol"]
