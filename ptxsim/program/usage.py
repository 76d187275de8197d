"""The former name of `inference`, for the modules that still import it."""

from ptxsim.program.callgraph import called_from
from ptxsim.program.inference import Field, InferredTypes
from ptxsim.program.model import Function

__all__ = ["Field", "Usage"]


class Usage(InferredTypes):
    def __init__(self, kernel: Function) -> None:
        super().__init__(called_from(kernel))
