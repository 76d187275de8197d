"""A stand-in until every import has moved."""

from ptxsim.checker.model.module import Span, Unit, span_of
from ptxsim.checker.model.work import SLICE, Work
from ptxsim.syntax.source import shared_ends

__all__ = ["SLICE", "Span", "Unit", "Work", "shared_ends", "span_of"]
