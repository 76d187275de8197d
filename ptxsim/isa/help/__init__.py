"""What hover, signature help and completion read. Checking a file never imports it."""

from ptxsim.isa.help.completing import next_words, opcodes
from ptxsim.isa.help.describing import (
    Description,
    describe,
    describe_directive,
    describe_special,
    operand_label,
)
from ptxsim.isa.help.glossary import meaning
