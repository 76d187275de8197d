"""What hover, signature help and completion read. Checking a file never imports it."""

from ptxsim.isa.completing import Suggestion, next_words, opcodes
from ptxsim.isa.describing import Description, describe, describe_special, operand_label
from ptxsim.isa.directives import DIRECTIVE_NAMES, describe_directive, has_directive
from ptxsim.isa.glossary import meaning

__all__ = [
    "DIRECTIVE_NAMES",
    "Description",
    "Suggestion",
    "describe",
    "describe_directive",
    "describe_special",
    "has_directive",
    "meaning",
    "next_words",
    "opcodes",
    "operand_label",
]
