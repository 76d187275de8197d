"""The shape of a launch."""

from math import prod
from typing import NamedTuple

from ptxsim.report import Dim3


class Shape(NamedTuple):
    """The engine trusts it: whoever builds one has checked it against a GPU's limits."""

    grid: Dim3
    block: Dim3
    cluster: Dim3 | None = None
    shared_bytes: int = 0

    @property
    def threads(self) -> int:
        """In one block."""
        return prod(self.block)

    @property
    def cluster_shape(self) -> Dim3:
        return self.cluster or (1, 1, 1)


def coordinates(index: int, extent: Dim3) -> Dim3:
    return index % extent[0], index // extent[0] % extent[1], index // (extent[0] * extent[1])
