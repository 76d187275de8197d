"""After a small edit, two normalised builds differ in little more than the instructions that changed."""

import difflib
import re
import statistics

from ptxsim.checker.document import Document
from tests.editing.rewrites import compiled, machine_code, normalized
from tests.tools import EXAMPLES

EDITS = {
    "histogram": [
        ("counts[bin] = 0", "counts[bin] = n"),
        ("i < n", "i <= n"),
        ("data[i]", "data[i] ^ 1"),
        ("]], 1)", "]], i)"),
        ("&bins[bin]", "&bins[bin + blockIdx.y * BINS]"),
    ],
    "mandelbrot": [
        ("blockDim.x + threadIdx.x", "blockDim.x + (threadIdx.x ^ 1)"),
        ("column >= width || ", ""),
        ("3.0f * row", "3.0f * (row + 1)"),
        ("y * y + real", "y * y + 2 * real"),
        ("] = step;", "] = limit - step;"),
    ],
    "matmul": [
        ("y = threadIdx.y", "y = threadIdx.y ^ 1"),
        ("float sum = 0", "float sum = C[0]"),
        ("A[row * k + start + x]", "-A[row * k + start + x]"),
        ("tile_b[i][x];", "tile_b[x][i];"),
        ("] = sum;", "] += sum;"),
    ],
    "reduce": [
        ("distance = 16", "distance = 8"),
        ("threadIdx.x % 32", "(threadIdx.x + 1) % 32"),
        ("sum += values[i]", "sum += values[i] * values[i]"),
        ("warp_sums[warp] = sum", "warp_sums[warp] = sum / n"),
        ("sums[blockIdx.x] = sum", "atomicAdd(sums, sum)"),
    ],
}


def differing(one, two):
    matcher = difflib.SequenceMatcher(None, one.split("\n"), two.split("\n"), autojunk=False)
    return len(matcher.a) + len(matcher.b) - 2 * sum(size for _, _, size in matcher.get_matching_blocks())


def blanked(text):
    return re.sub(r"(%[a-z]+)(?:\d+|<\d+>)|(BB)\d+_\d+", r"\1\2", text)


def kernel(lines):
    head = ".version 8.0\n.target sm_90\n.address_size 64\n.entry k(.param .u64 p) {\n.reg .b32 %r<9999>;"
    return "\n".join([head, *lines, "}"])


def test_one_line_edits_of_the_examples(tmp_path):
    ratios = []
    for name, edits in EDITS.items():
        source = (EXAMPLES / name / f"{name}.cu").read_text()
        before = compiled(tmp_path, source)
        assert machine_code(normalized(before), tmp_path) == machine_code(before, tmp_path) is not None
        for old, new in edits:
            after = compiled(tmp_path, source.replace(old, new, 1))
            least = differing(blanked(before), blanked(after))
            ratios.append(differing(normalized(before), normalized(after)) / least)
    assert statistics.median(ratios) <= 5


def test_a_new_register_renames_no_other():
    chain = [f"mad.lo.s32 %r{at + 1}, %r{at}, %r{at}, {at};" for at in range(2, 42)]
    before = kernel(["mov.u32 %r1, %tid.x;", "add.s32 %r2, %r1, 1;", *chain])
    after = kernel(["mov.u32 %r1, %tid.x;", "xor.b32 %r99, %r1, 1;", "add.s32 %r2, %r99, 1;", *chain])
    assert differing(normalized(before), normalized(after)) == 3


def test_a_new_block_or_call_renames_no_other():
    def blocks(values):
        for at, value in enumerate(values):
            yield from (f"bra $L__BB0_{at};", f"$L__BB0_{at}: // callseq {at}", f"nanosleep.u32 {value};")

    before, after = kernel(blocks(range(1, 9))), kernel(blocks(range(9)))
    assert differing(normalized(before), normalized(after)) == 3


def test_in_unrolled_code_equal_instructions_are_told_apart_by_their_operands():
    def steps(values):
        for at, value in enumerate(values):
            yield from (f"mov.u32 %r{2 * at}, {value};", f"neg.s32 %r{2 * at + 1}, %r{2 * at};")

    before, after = kernel(steps(range(1, 50))), kernel(steps(range(50)))
    assert differing(normalized(before), normalized(after)) == 2


def test_names_whose_hashes_collide_stay_apart():
    normal = normalized(kernel(f"mov.u32 %r{at}, {at * at};" for at in range(3000)))
    assert len(set(re.findall(r"%r\d+", normal))) == 3000
    assert normalized(normal) == normal
    *_, found = filter(lambda step: step is not None, Document(normal).check())
    assert [one for one in found if one.severity == "error"] == []
