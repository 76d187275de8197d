"""Trials of `mma`, `wmma`, `wgmma`, and the instructions that move fragments."""

from functools import partial
from itertools import cycle, product

import numpy as np

from tests.hardware.tensor import models
from tests.hardware.tensor.trial import (
    BITS,
    FLAVOURS,
    Trial,
    elements,
    kernel,
    metadata,
    move_rows,
    move_shared,
    random_bytes,
    vector,
)

CASES = 2 * len(FLAVOURS)


def _width(type):
    return 64 if type == "f64" else 32


def _mma(m, n, k, types, *, layout="row.col", before="", after="", sparse="", selector=0):
    d, a, b, c = names = types.split(".")
    threads = 8 if (m, k, a) == (8, 4, "f16") else 32
    sizes = (m * n, m * k // (2 if sparse else 1), k * n, m * n)
    counts = {
        role: size * BITS[type] // threads // _width(type)
        for role, size, type in zip("dabc", sizes, names, strict=True)
    }
    name = f"mma{sparse}.sync.aligned.m{m}n{n}k{k}.{layout}{before}.{types}{after}"
    operands = [vector(*pair) for pair in counts.items()] + ["%e0", str(selector)] * bool(sparse)
    body = [
        *(move_rows("ld", role, count, bits=_width(d)) for role, count in counts.items()),
        move_rows("ld", "e", 1),
        f"{name} {', '.join(operands)};",
        move_rows("st", "d", counts["d"], bits=_width(d)),
    ]

    def arguments(random):
        fragments = [
            elements(random, type, counts[role] * 4 * _width(d), is_sum=role == "c", cases=CASES)
            for role, type in zip("dabc", (d, a, b, c), strict=True)
        ]
        return [*fragments, metadata(random, a, CASES * 32, is_ordered=sparse != ".sp")]

    expect = partial(models.mma, (m, n, k), names, layout, before + after, selector if sparse else None)
    return Trial(name + f" {selector}" * bool(sparse), kernel("dabce", body), arguments, CASES, expect=expect)


def _dense():
    halves, quarters = ("f16.f16.f16.f16", "f32.f16.f16.f32"), ("f32.e4m3.e5m2.f32", "f16.e5m2.e4m3.f16")
    for layout, types in zip(product(("row", "col"), repeat=2), cycle([*halves, "f32.f16.f16.f16"])):
        yield _mma(8, 8, 4, types, layout=".".join(layout))
    for depths, kinds in (
        ((8, 16), (*halves, "f32.bf16.bf16.f32")),
        ((4, 8), ["f32.tf32.tf32.f32"]),
        ((16, 32), quarters),
    ):
        yield from (_mma(16, 8, k, types) for k in depths for types in kinds)
    for shape, mode in (
        ((8, 8, 4), ""),
        ((16, 8, 4), ".rz"),
        ((16, 8, 8), ".rm"),
        ((16, 8, 16), ".rn"),
        ((8, 8, 4), ".rp"),
    ):
        yield _mma(*shape, "f64.f64.f64.f64", before=mode)
    for bits in (8, 4):
        k = 128 // bits
        yield _mma(8, 8, k, f"s32.s{bits}.u{bits}.s32", before=".satfinite")
        yield _mma(16, 8, k, f"s32.u{bits}.u{bits}.s32")
        yield _mma(16, 8, 2 * k, f"s32.s{bits}.s{bits}.s32", before=".satfinite")
    for shape, operation in ((8, 8, 128), "xor"), ((16, 8, 128), "and"), ((16, 8, 256), "xor"):
        yield _mma(*shape, "s32.b1.b1.s32", after=f".{operation}.popc")


def _sparse():
    ordered = ".sp::ordered_metadata"
    for k, types, selector in [
        *((16, "f32.f16.f16.f32", selector) for selector in (0, 3)),
        *((32, "f32.f16.f16.f32", selector) for selector in (0, 1)),
        *((16, "f16.f16.f16.f16", 1), (32, "f16.f16.f16.f16", 1)),
        *((16, "f32.bf16.bf16.f32", 2), (32, "f32.bf16.bf16.f32", 0)),
        *((8, "f32.tf32.tf32.f32", 1), (16, "f32.tf32.tf32.f32", 1), (64, "f32.e4m3.e5m2.f32", 0)),
        *(
            (32, "s32.s8.u8.s32", 0),
            (32, "s32.s8.u8.s32", 1),
            (64, "s32.u4.s4.s32", 1),
            (128, "s32.s4.u4.s32", 0),
        ),
    ]:
        yield _mma(16, 8, k, types, sparse=ordered, selector=selector)
    yield _mma(16, 8, 64, "s32.s8.s8.s32", sparse=ordered, before=".satfinite")
    yield _mma(16, 8, 32, "f32.f16.f16.f32", sparse=".sp")
    yield _mma(16, 8, 32, "s32.s8.u8.s32", sparse=".sp")


def _wmma(m, n, k, inputs, sums, layouts, *, before="", after="", is_padded=True):
    """Loads three matrices, saves their fragments, multiplies them, and stores the result both ways."""
    types = dict(zip("abcd", (inputs, inputs, *sums.split(".")), strict=True))
    shapes = {"a": (m, k), "b": (k, n), "c": (m, n), "d": (m, n)}
    layout, width, shape = dict(zip("abcd", layouts.split("."), strict=True)), _width(inputs), f"m{m}n{n}k{k}"
    body, sizes, counts = [], {}, {}
    for role, (rows, columns) in shapes.items():
        type = types[role]
        lines, length = (rows, columns) if layout[role] == "row" else (columns, rows)
        stride = length + is_padded * 256 // BITS[type]
        sizes[role] = lines * stride * BITS[type] // 8
        counts[role] = 8 if type == "f16" and role in "ab" else rows * columns * BITS[type] // 32 // width
        fragment, rest = vector(f"{role}_", counts[role]), f", {stride}" * is_padded
        name = f"{role}.sync.aligned.{layout[role]}.{shape}{'.global' * is_padded}.{type}"
        body += [f".reg .b{width} %{role}_<8>;", f"mad.wide.u32 %{role}, %case, {sizes[role]}, %{role};"]
        if role == "d":
            spelled = [type, *[inputs] * 2 * (inputs != "f16"), types["c"]]
            product_name = f"wmma.mma{before}.sync.aligned.{layout['a']}.{layout['b']}.{shape}"
            product_name += f".{'.'.join(spelled)}{after}"
            body.append(f"{product_name} {', '.join(vector(f'{one}_', counts[one]) for one in 'dabc')};")
            body.append(f"wmma.store.{name} [%d], {fragment}{rest};")
        else:
            body.append(f"wmma.load.{name} {fragment}, [%{role}]{rest};")
        body.append(move_rows("st", f"{role}_held", counts[role], bits=width, registers=f"{role}_"))

    def arguments(random):
        matrices = [elements(random, types[role], sizes[role], is_sum=role == "c") for role in "abcd"]
        return matrices + [np.zeros((len(FLAVOURS), counts[role], 32), f"u{width // 8}") for role in "abcd"]

    expect = partial(models.wmma, (m, n, k), types, layout, before + after)
    pointers = [*"abcd", *(f"{role}_held" for role in "abcd")]
    return Trial(f"{product_name} {layouts}", kernel(pointers, body), arguments, len(FLAVOURS), expect=expect)


def _whole_matrices():
    for m, n in (16, 16), (32, 8), (8, 32):
        yield _wmma(m, n, 16, "f16", "f32.f32", "row.col.row.col", is_padded=m == 16)
        yield _wmma(m, n, 16, "f16", "f16.f16", "col.row.col.row", is_padded=m != 16)
        yield _wmma(m, n, 16, "f16", "f16.f32" if m == 16 else "f32.f16", "row.row.row.col")
        yield _wmma(m, n, 16, "bf16", "f32.f32", "col.col.col.row")
        yield _wmma(m, n, 16, "bf16", "f32.f32", "row.row.row.row")
        yield _wmma(m, n, 16, "s8", "s32.s32", "row.col.row.col", after=".satfinite")
        yield _wmma(m, n, 16, "u8", "s32.s32", "col.row.col.row")
    for layouts in ("row.col.row.col", "col.row.col.row"):
        yield _wmma(16, 16, 8, "tf32", "f32.f32", layouts)
        yield _wmma(8, 8, 4, "f64", "f64.f64", layouts)
    yield _wmma(8, 8, 32, "s4", "s32.s32", "row.col.row.col")
    yield _wmma(8, 8, 128, "b1", "s32.s32", "row.col.col.row", before=".and.popc", is_padded=False)


def _descriptor(random, case, start):
    """Each swizzle in turn. Some start within their pattern, or have a pattern that is not aligned."""
    swizzle = case % 4
    within, first_line = 32 * random.randint(0, 2) * (swizzle == 1), random.randint(0, 8) * (case >= 12)
    leading, stride = random.choice([1024, 2048], 2) if swizzle else random.choice([128, 272, 1024], 2)
    start += within + 128 * first_line + (16 * case if not swizzle else 0)
    return (
        start >> 4 | int(leading) << 12 | int(stride) << 28 | first_line * bool(swizzle) << 49 | swizzle << 62
    )


def _wgmma(
    n, types, *, in_registers=False, transposed=(0, 0), signs=(1, 1), selector=None, before="", after=""
):
    d, a, b = types.split(".")
    is_sparse, count = selector is not None, n // 2 * BITS[d] // 32
    name = f"wgmma.mma_async{'.sp' * is_sparse}.sync.aligned.m64n{n}k{256 // BITS[a] << is_sparse}"
    name += f"{before}.{types}{after}"
    operands = [vector("d", count), vector("a", 4) if in_registers else "%rd2", "%rd3"]
    operands += ["%e0", selector] * is_sparse + ["%p1", *signs * (d != "s32")]
    operands += transposed[in_registers:] * (BITS[a] == 16)
    left, right = 24 << 10, n // 8 * 2048 + (10 << 10)
    body = [
        move_shared("ld", "left", left, 128),
        move_shared("ld", "right", right, 128, left),
        *(move_rows("ld", *rows, 128) for rows in (("d", count), ("a", 4), ("e", 1))),
        "mad.wide.u32 %rd0, %case, 16, %descriptors; ld.global.v2.u64 {%rd2, %rd3}, [%rd0];",
        "and.b32 %r0, %memory, 0x3FFFF; shr.u32 %r0, %r0, 4;",
        "mad.wide.u32 %rd2, %r0, 1, %rd2; mad.wide.u32 %rd3, %r0, 1, %rd3;",
        f"setp.ne.u32 %p1, %case, {models.CASE_WITHOUT_SUMS}; wgmma.fence.sync.aligned;",
        f"{name} {', '.join(map(str, operands))};",
        "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;",
        move_rows("st", "d", count, 128),
    ]

    def arguments(random):
        descriptors = [
            [_descriptor(random, case + side, left * side) for side in (0, 1)] for case in range(CASES)
        ]
        return [
            elements(random, d, count * 512, is_sum=True, cases=CASES),
            *(elements(random, type, size, cases=CASES) for type, size in ((a, 2048), (a, left), (b, right))),
            metadata(random, a, CASES * 128),
            np.array(descriptors, np.uint64),
        ]

    text = kernel(["d", "a", "left", "right", "e", "descriptors"], body)
    label = f"{name} {'registers' if in_registers else 'shared'} {transposed} {signs} {selector}"
    form = models.Warpgroup(n, (d, a, b), before + after, in_registers, transposed, signs, selector)
    return Trial(label, text, arguments, CASES, 128, left + right, form.expect)


def _warpgroups():
    yield _wgmma(256, "f32.f16.f16")
    yield _wgmma(136, "f32.bf16.bf16", transposed=(1, 1), signs=(-1, 1))
    yield _wgmma(24, "f16.f16.f16", transposed=(1, 0), signs=(-1, -1))
    yield _wgmma(72, "f32.f16.f16", in_registers=True, transposed=(0, 1), signs=(1, -1))
    yield _wgmma(8, "f32.tf32.tf32", signs=(1, -1))
    yield _wgmma(16, "f32.tf32.tf32", in_registers=True)
    yield _wgmma(16, "f32.e4m3.e5m2", signs=(-1, 1))
    yield _wgmma(16, "f32.e4m3.e4m3", in_registers=True)
    yield _wgmma(16, "f16.e5m2.e4m3", in_registers=True)
    yield _wgmma(24, "s32.s8.u8", before=".satfinite")
    yield _wgmma(48, "s32.u8.s8", in_registers=True)
    yield _wgmma(16, "s32.b1.b1", after=".and.popc")
    yield _wgmma(8, "s32.b1.b1", after=".and.popc", in_registers=True)
    yield _wgmma(16, "f32.f16.f16", selector=0)
    yield _wgmma(72, "f32.bf16.bf16", selector=1, transposed=(1, 1))
    yield _wgmma(16, "f16.f16.f16", selector=1, in_registers=True)
    yield _wgmma(16, "f32.tf32.tf32", selector=1)
    yield _wgmma(16, "f32.e5m2.e4m3", selector=0)
    yield _wgmma(16, "s32.s8.s8", selector=0, in_registers=True)


def _move(verb, count, transposed, is_generic):
    name = f"{verb}matrix.sync.aligned.m8n8.x{count}{'.trans' * transposed}{'.shared' * (not is_generic)}.b16"
    operands = [vector("held", count), "[%rd1]" if is_generic else "[%rows0]"]
    body = [
        move_shared("ld", "data", 1024),
        move_rows("ld", "held", count),
        move_rows("ld", "rows", 1),
        "add.u32 %rows0, %rows0, %memory; cvt.u64.u32 %rd1, %rows0; cvta.shared.u64 %rd1, %rd1;",
        f"{name} {', '.join(operands if verb == 'ld' else operands[::-1])};",
        move_rows("st", "held", count),
        move_shared("st", "data", 1024),
    ]

    def arguments(random):
        return [
            random_bytes(random, 1024),
            random_bytes(random, count, 128),
            random.permutation(64).astype("u4") * 16,
        ]

    return Trial(
        name,
        kernel(["data", "held", "rows"], body),
        arguments,
        shared_bytes=1024,
        expect=partial(models.move, verb, count, transposed),
    )


def _moves():
    for verb, count, transposed in product(("ld", "st"), (1, 2, 4), (False, True)):
        yield _move(verb, count, transposed, is_generic=count == 2)
    name = "movmatrix.sync.aligned.m8n8.trans.b16"
    body = [move_rows("ld", "held", 1), f"{name} %held0, %held0;", move_rows("st", "held", 1)]
    yield Trial(
        name, kernel(["held"], body), lambda random: [random_bytes(random, 128)], expect=models.transpose
    )


def trials():
    return [*_moves(), *_dense(), *_sparse(), *_whole_matrices(), *_warpgroups()]
