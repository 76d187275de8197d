"""Objects of the program's, whose references graphs can hold."""

from collections.abc import Mapping
from dataclasses import dataclass

from ptxsim.cuda.state.process import Callbacks
from ptxsim.cuda.state.signals import Invoke


@dataclass(eq=False)
class UserObject:
    callbacks: Callbacks
    destructor: Invoke
    references: int


def count_references(counts: Mapping[UserObject, int], sign: int) -> None:
    """Takes them, or with a sign of -1 gives them up."""
    for one, count in counts.items():
        one.references += sign * count
        if count and not one.references:
            one.callbacks.post(one.destructor)
