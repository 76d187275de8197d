"""The former way to ask `inference` for a variable's type, which `engine.labels` still takes."""

from collections.abc import Iterable

from ptxsim.program.inference import InferredTypes
from ptxsim.program.model import Function, Variable


class Uses:
    def __init__(self, function: Function) -> None:
        self.function = function


def element_type(variable: Variable, functions: Iterable[Uses]) -> str:
    return InferredTypes(one.function for one in functions).element_type(variable)
