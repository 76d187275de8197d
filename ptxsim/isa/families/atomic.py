"""Atomic updates and reductions, on one memory or on several."""

from ptxsim.isa.families.common import CACHE_HINT, COMPLETE_TX, POLICY, SCOPE, SHARED, synchronizing
from ptxsim.isa.notation import Form

_ANY_SHARED = "shared|shared::cta|shared::cluster"
_64_BITS = "b64|u64|s64"
_RULES = (
    "generic @2.0/sm_20",
    "global @1.1/sm_11",
    "shared|shared::cta @1.2/sm_12",
    f"{_64_BITS} @1.2/sm_12",
    f"{_64_BITS} shared|shared::cta @2.0/sm_20",
    f"{_64_BITS} and|or|xor|min|max @3.1/sm_32",
    "b128 sys @8.4",
    f"L2::cache_hint|v2|v4|v8 excludes {_ANY_SHARED}",
)
_HALVES = "f16@6.3/sm_70|f16x2@6.2/sm_60|bf16@7.8/sm_90|bf16x2@7.8/sm_90"


def _prefix(orders: str) -> str:
    return f"[{orders}]@6.0/sm_70 [{SCOPE}]@5.0/sm_60 [global|{SHARED}]"


def _with_policy(operands: str) -> str:
    """ptxas lets a scalar `atom` have the second value of `atom.cas`, and does nothing with it."""
    is_scalar_atom = operands.startswith("=") and "*" not in operands
    return f"{operands}, {POLICY}" + ", unused?:T if=!L2::cache_hint if=b32|b64|b128" * is_scalar_atom


def _updates(orders: str, operands: str, gate: str) -> list[Form]:
    operations = (
        ("and|or|xor", "b32|b64", gate),
        ("add", "u32|s32|u64|f32@2.0/sm_20|f64@5.0/sm_60", gate),
        ("inc|dec", "u32", gate),
        ("min|max", "u32|s32|u64|s64", gate),
        ("add noftz", _HALVES, gate),
        ("add", "v2|v4 f32", "8.1/sm_90"),
        ("add|min|max noftz", "v2|v4|v8 f16|bf16", "8.1/sm_90"),
        ("add|min|max noftz", "v2|v4 f16x2|bf16x2", "8.1/sm_90"),
        ("add noftz", "f32", "9.4/sm_90"),
        ("add noftz", "v2|v4 f32", "9.4/sm_90"),
    )
    return [
        Form(
            f"{_prefix(orders)} {operation} {CACHE_HINT} {types}",
            _with_policy(operands.replace("*v", "*v reg loose" if types.startswith("v") else "")),
            since,
            _RULES,
        )
        for operation, types, since in operations
    ]


_ATOM_ORDERS = "relaxed|acquire|release|acq_rel"
_ASYNC_OPERATIONS = ("inc|dec u32", "min|max u32|s32", "and|or|xor b32", "add u32|s32|u64|s64")
_REMOTE = f"relaxed cluster [shared::cluster] {COMPLETE_TX}"

ENTRIES = (
    synchronizing(
        "atom",
        "Updates memory with `b` in one indivisible step, and gives the value that was there.",
        *_updates(_ATOM_ORDERS, "=d:T*v sink, +[a], b:T*v", ""),
        Form(
            f"{_prefix(_ATOM_ORDERS)} exch {CACHE_HINT} b32|b64|b128@8.3/sm_90",
            _with_policy("=d:T sink, +[a], b:T"),
            rules=_RULES,
        ),
        Form(
            f"{_prefix(_ATOM_ORDERS)} cas b16@6.3/sm_70|b32|b64|b128@8.3/sm_90",
            "=d:T sink, +[a], expected:T, new:T",
            rules=_RULES,
            summary="Indivisibly stores `new` if memory holds `expected`, and gives the old value.",
        ),
    ),
    synchronizing(
        "red",
        "Updates memory with `b` in one indivisible step, and gives nothing back.",
        *_updates("relaxed|release", "+[a], b:T*v", "1.2"),
    ),
    synchronizing(
        "red.async",
        "Starts an atomic update, and goes on without waiting for it.",
        *(
            Form(f"{_REMOTE} {operation}", "+[a] word, b:T, +[mbarrier]? generic_word", "8.1/sm_90")
            for operation in _ASYNC_OPERATIONS
        ),
        *(
            Form(
                f"[mmio] release|relaxed gpu|sys [global] {operation}",
                "+[a] word, b:T",
                "8.7/sm_100",
                ("mmio needs sys", "mmio needs release"),
            )
            for operation in _ASYNC_OPERATIONS
        ),
    ).does("asynchronous"),
)
