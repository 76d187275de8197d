"""What tells one model of GPU from another."""

from typing import NamedTuple

from ptxsim.report import Dim3


class Gpu(NamedTuple):
    name: str
    multiprocessors: int
    threads_per_multiprocessor: int
    blocks_per_multiprocessor: int
    shared_bytes: int  # the most for one block
    cluster_blocks: int
    largest_grid: Dim3 = (2**31 - 1, 65535, 65535)
    largest_block: Dim3 = (1024, 1024, 64)
    block_threads: int = 1024
    local_bytes: int = 512 * 1024  # for one thread
    constant_bytes: int = 64 * 1024
    heap_bytes: int = 8 << 20  # for `malloc`, unless the launch asks for another size

    def resident_blocks(self, threads: int) -> int:
        """How many blocks of this size run at once, if registers and shared memory allow it."""
        each = min(self.blocks_per_multiprocessor, self.threads_per_multiprocessor // threads)
        return each * self.multiprocessors


H100 = Gpu(
    "H100",
    multiprocessors=132,
    threads_per_multiprocessor=2048,
    blocks_per_multiprocessor=32,
    shared_bytes=227 * 1024,
    cluster_blocks=16,
)
