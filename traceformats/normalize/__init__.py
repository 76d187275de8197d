"""Normalisers, one module for each kind of file. Each has `recognize(text)` and `normalize(text, short)`.

A file's text is its bytes decoded as UTF-8 with `surrogateescape` and no newline translation, so that
whatever no edit touches goes back unchanged.
"""

from traceformats.normalize.edits import Edit, Problem, Result, apply_edits

__all__ = ["Edit", "Problem", "Result", "apply_edits"]
