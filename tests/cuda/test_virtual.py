import sys

from tests.cuda.conftest import PROGRAMS
from tests.cuda.test_headers import check
from tests.tools import warplens


def test_memory_keeps_its_bytes_wherever_it_is_mapped_and_only_that_is_reachable():
    done = warplens("exec", sys.executable, "-S", PROGRAMS / "virtual.py")
    assert done.stdout == "700\n", done.stderr
    assert "out-of-bounds: write of 4 bytes" in done.stderr


def test_numbers_and_offsets():
    check(
        [
            "sizeof(CUmemAllocationProp) == 32 && offsetof(CUmemAllocationProp, location) == 8",
            "sizeof(CUmemAccessDesc) == 12 && offsetof(CUmemAccessDesc, flags) == 8",
            "CU_MEM_ACCESS_FLAGS_PROT_READ == 1 && CU_MEM_ACCESS_FLAGS_PROT_READWRITE == 3",
            "CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED == 102",
            "CU_DEVICE_ATTRIBUTE_GENERIC_COMPRESSION_SUPPORTED == 107",
        ]
    )
