"""Words that ptxas reads and then disregards. They mean nothing, but a file that has them assembles."""

from collections.abc import Iterator, Sequence
from itertools import combinations

from ptxsim.isa import table
from ptxsim.isa.notation import parse_groups

_MOST_DROPPED = 2
_MOST_CANDIDATES = 6
_REPEATABLE = "sync approx sat satfinite relu uni cc shiftamt NaN"
_EVERYWHERE = """
    finite infinite number notanumber normal subnormal acc::f16 acc::f32 b8x16 b6x16_p32 b4x16_p64 b2
    global_address rank box_dim global_dim global_stride element_stride elemtype interleave_layout
    swizzle_mode swizzle_atomicity fill_mode
"""
_MATRIX_TYPES = "b1 b4 u2 s2 u4 s4 bf16 bf16x2 tf32"
_DIRECTIONS = "async::generic tensormap::generic fabric::fabric fabric::generic generic::fabric"
_SCOPES = "cta cluster gpu sys"
_RESTRICTIONS = (
    "sync_restrict::shared::cta sync_restrict::shared::cluster sync_restrict::shared::cluster::read"
)

# Words, and the instructions that overlook them.
_BY_INSTRUCTION = {
    "pred texref samplerref surfref": """
        add sub mul mad div abs neg min max fma rcp sqrt rsqrt sin cos lg2 ex2 tanh set setp cvt cvt.pack
        atom red cp.reduce.async.bulk multimem.cp.reduce.async.bulk multimem.ld_reduce multimem.st
        multimem.red wmma.mma ldmatrix wgmma.mma_async spcompress spdecompress fabric.try_red
        fabric.try_pullred fabric.try_atom
        fabric.try_get.async.tensor fabric.try_put.async.tensor
    """,
    "row col": "ldmatrix stmatrix movmatrix wgmma.mma_async tcgen05.ld tcgen05.st tcgen05.cp",
    _SCOPES: "mbarrier.check_layout cp.async.bulk.tensor cp.reduce.async.bulk.tensor",
    _RESTRICTIONS: "cp.async.bulk.wait_group tcgen05.commit",
    "sync": "bar.warp.sync",
    "no_membermask_overlap": "shfl vote match redux bar.warp.sync",
    "uni": "tex tld4",
    "any": "bar barrier",
    "L1::32B": "cp.async ld",
    " ".join(word for word in table.vocabulary("cp.async.bulk") if "report" in word): "cp.async.bulk.tensor",
    "v2 v4": "wmma.load wmma.store wgmma.mma_async",
    "im2col_no_offs im2col_no_offs::w": "applypriority.async.bulk.tensor",
}


# An instruction, words of which it overlooks one, and the words beside which it does.
_BESIDE = (
    ("fence", _RESTRICTIONS, "proxy"),
    ("fence", "sync_restrict::shared::cta sync_restrict::shared::cluster", "mbarrier_init"),
    ("fence", "global shared shared::cta shared::cluster", _DIRECTIONS),
    ("fence", "async", _SCOPES),
    ("prefetch", "L1 L2 L2::evict_last L2::evict_normal tensormap", "valid_addr"),
    (
        "mma",
        "kind::f8f6f4 kind::mxf8f6f4 kind::mxf4 kind::mxf4nvf4 kind::f16 kind::tf32 kind::i8",
        "e4m3 e5m2",
    ),
    ("mma", "and xor popc", "u4 s4"),
    ("mma", "v2 v4", "sp sp::ordered_metadata"),
)


def _beside(name: str, words: Sequence[str]) -> Iterator[str]:
    for instruction, group, company in _BESIDE:
        found = [word for word in words if word in group.split()]
        is_proxy_kind = found == ["async"] and "proxy" in words
        if (
            instruction == name
            and len(found) == 1
            and not is_proxy_kind
            and set(words) & set(company.split())
        ):
            yield found[0]


def _surplus_element_type(words: Sequence[str]) -> Iterator[int]:
    """A matrix instruction takes the element types that it needs, in order, and overlooks a later one."""
    elements = [
        at
        for at, word in enumerate(words)
        if word in (*_MATRIX_TYPES.split(), "s8", "u8", "e4m3", "e5m2", "e2m1")
    ]
    is_dense_f16 = (
        len(elements) == 1 and "f16" in words and not {"m8n8k4", "sp", "sp::ordered_metadata"} & set(words)
    )
    if elements and words[elements[-1]] in _MATRIX_TYPES.split() and not is_dense_f16:
        yield elements[-1]


def _candidates(name: str, words: Sequence[str]) -> Iterator[int]:
    overlooked = {word for word in _EVERYWHERE.split() if word not in table.vocabulary(name)}
    overlooked.update(*(group.split() for group, names in _BY_INSTRUCTION.items() if name in names.split()))
    overlooked.update(_beside(name, words))
    if name in ("mma", "movmatrix") or (
        name in ("wmma.load", "wmma.store") and {"m8n8k32", "m8n8k128"} & set(words)
    ):
        yield from _surplus_element_type(words)
    for position, word in enumerate(words):
        if word in overlooked or (word in _REPEATABLE.split() and word in words[:position]):
            yield position


def overlooked(name: str, words: Sequence[str]) -> tuple[int, ...]:
    """The positions of the words without which the mnemonic is valid; none if it is beyond such help."""
    candidates = list(_candidates(name, words))[-_MOST_CANDIDATES:]
    for count in range(1, _MOST_DROPPED + 1):
        for dropped in combinations(reversed(candidates), count):
            kept = [word for position, word in enumerate(words) if position not in dropped]
            for found in table.exact_fits(name, kept):
                groups = parse_groups(found.form.modifiers)
                if min(dropped) >= sum(groups[index].is_leading for index in found.placed):
                    return dropped
    return ()
