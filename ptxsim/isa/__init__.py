"""The instruction table: which forms exist, their operands, and the version and target that each needs."""

from ptxsim.isa.decoding import Decoded, decode
from ptxsim.isa.effects import Effects
from ptxsim.isa.matching import Match, match
from ptxsim.isa.operands import Argument, Kind, Operand
from ptxsim.isa.problem import Problem
from ptxsim.isa.special import SPECIAL_NAMES, special
from ptxsim.isa.targets import (
    LATEST_VERSION,
    TARGET_OPTIONS,
    TARGETS,
    VERSIONS,
    Requirement,
    Target,
    target,
    unmet,
)
from ptxsim.isa.types import REGISTER_TYPES, TYPE_BITS, VARIABLE_TYPES, fits
