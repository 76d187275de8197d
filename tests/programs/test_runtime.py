from pathlib import Path

import numpy as np
import pytest

import ptxsim

SOURCE = "runtime"
FUSED = ["printf_reads_strings"]


def text(content):
    return np.frombuffer(content, np.uint8)


def fault_of(module, *arguments):
    with pytest.raises(ptxsim.Fault) as raised:
        module.launch(*arguments)
    return raised.value


def test_printf_reads_strings_from_every_space_and_prints_in_launch_order(run):
    counts = np.zeros(2, np.int32)
    report = run("print_mixed", 1, 2, [counts])
    assert report.output == (
        "0:t0 ok grüß| 0.00|-1099511627776|a|0xff|-2 100%\n"
        "0:t1 ok grüß| 1.25|-1099511627775|b|0xff|-2 100%\nbare\n"
    )
    assert counts.tolist() == [9, 9]


def test_printf_reads_no_more_of_a_string_than_its_precision(run):
    assert run("print_string", 1, 1, [text(b"[%.3s]\0"), text(b"abc")]).output == "[abc]"
    assert run("print_string", 1, 1, [text(b"%s\0"), text(b"x" * 3000 + b"\0")]).output == "x" * 3000
    assert run("print_string", 1, 1, [text(b"%s\0"), 0]).output == "(null)"


def test_printf_of_a_string_with_no_end_is_out_of_bounds(module):
    fault = fault_of(module, "print_string", 1, 1, [text(b"%s\0"), text(b"abc")])
    assert fault.kind == "out-of-bounds"
    assert "args[1][3]" in fault.message


def test_printf_does_not_write(module):
    fault = fault_of(module, "print_string", 1, 1, [text(b"%n\0"), np.zeros(1, np.int32)])
    assert (fault.kind, "`%n`" in fault.message) == ("unsupported", True)


def test_a_failed_assertion_names_its_thread_and_keeps_the_output(module, run):
    values = np.arange(128, dtype=np.int32)
    run("check_below", 2, 64, [values, 128])
    fault = fault_of(module, "check_below", 2, 64, [values, 100])
    lines = Path(__file__).with_name("runtime.cu").read_text("utf-8").splitlines()
    line = next(number for number, content in enumerate(lines, 1) if "assert(" in content)
    assert (fault.kind, fault.block, fault.thread) == ("assert", (1, 0, 0), (36, 0, 0))
    assert "< limit`" in fault.message
    assert fault.message.endswith(f"runtime.cu:{line}")
    assert fault.report.output == "block 0\nblock 1\n"


def test_the_heap_lasts_from_one_launch_to_the_next(run):
    heads, sums = np.zeros(80, np.uint64), np.zeros(80, np.int32)
    run("build_lists", 2, 40, [heads])
    run("sum_and_free_lists", 2, 40, [heads, sums])
    assert sums.tolist() == [sum(i * 10 + k for k in range(i % 4 + 1)) for i in range(80)]


@pytest.fixture
def block(run):
    pointer = np.zeros(1, np.uint64)
    run("allocate", 1, 1, [pointer, 24])
    assert pointer[0] and pointer[0] % 16 == 0
    return pointer


def test_malloc_gives_null_when_the_heap_is_full(run):
    first, second = np.zeros(1, np.uint64), np.ones(1, np.uint64)
    run("allocate", 1, 1, [first, 5 << 20])
    run("allocate", 1, 1, [second, 5 << 20])
    assert (first[0] != 0, second[0]) == (True, 0)
    run("release", 1, 1, [second, 0])
    run("allocate", 1, 1, [second, 5 << 20], heap_bytes=16 << 20)
    assert second[0] != 0
    for pointer in first, second:
        run("release", 1, 1, [pointer, 0])


def test_a_block_has_bounds(module, run, block):
    run("touch", 1, 1, [block, 23])
    assert "past the end of `malloc@" in fault_of(module, "touch", 1, 1, [block, 24]).message


def test_a_block_starts_uninitialised(module, block):
    report = module.launch("copy_out", 1, 1, [block, np.zeros(1, np.int8)])
    assert [finding.kind for finding in report.findings] == ["uninitialized"]


def test_use_after_free_and_bad_frees_are_faults(module, run, block):
    assert "not the start of its block" in fault_of(module, "release", 1, 1, [block, 8]).message
    assert "did not come from `malloc`" in fault_of(module, "release_buffer", 1, 1, [block]).message
    run("release", 1, 1, [block, 0])
    run("allocate", 1, 1, [np.zeros(1, np.uint64), 24])
    for kernel, words in ("touch", "has been freed"), ("release", "freed already"):
        fault = fault_of(module, kernel, 1, 1, [block, 0])
        assert (fault.kind, words in fault.message) == ("out-of-bounds", True)
