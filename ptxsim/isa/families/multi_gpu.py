"""Memory that several GPUs share: multimem addresses and the fabric."""

from functools import partial

from ptxsim.isa.families.common import (
    BLACKWELL,
    COMPLETE_TX,
    DATACENTER,
    POLICY,
    RUBIN,
    movement,
    synchronizing,
)
from ptxsim.isa.families.copy import DIMENSIONS, with_tensor
from ptxsim.isa.notation import Entry, Form, Spelling
from ptxsim.isa.types import BITS, INTEGERS

_SCOPES = "cta|cluster|gpu|sys"
_HOPPER = "8.1/sm_90"
_FP8 = f"8.6/{DATACENTER}+sm_120a+sm_121a"
_BITWISE = "and|or|xor b32|b64"

# The vector sizes and the types that together make 32 to 128 bits.
_HALVES = ("v2|v4|v8 f16|bf16", "[v2|v4] f16x2|bf16x2")
_SINGLES = ("[v2|v4] f32", "f64")
_QUARTERS = ("v4|v8 e4m3|e5m2", "v2|v4|v8 e4m3x2|e5m2x2", "[v2|v4] e4m3x4|e5m2x4")


def _data(operands: str, spelling: Spelling) -> str:
    """ptxas looks only at the width of floating-point vectors and of 8-bit floats."""
    is_vector = not {"v2", "v4", "v8"}.isdisjoint(spelling.modifiers)
    is_loose = is_vector or spelling.types[0].startswith("e")
    return operands.format(
        "T*v"
        + " loose" * is_loose
        + " reg" * is_vector
        + " braces" * (spelling.types[0] not in BITS | INTEGERS)
    )


def _multimem(name: str, summary: str, orders: str, operands: str, *data: tuple[str, str]) -> Entry:
    strong = orders.removeprefix("weak|")
    rules = (f"{strong} needs {_SCOPES}", f"{_SCOPES} needs {strong}")
    forms = (
        Form(f"[{orders}] [{_SCOPES}] [global] {text}", partial(_data, operands), gate, rules)
        for text, gate in data
    )
    return movement(f"multimem.{name}", summary, *forms, section="multimem")


def _fabric(name: str, summary: str, *forms: Form) -> Entry:
    section = name.replace("_", "-").replace(".", "-")
    entry = Entry(f"fabric.{name}", f"fabric-instructions-{section}", summary, *forms)
    return entry.does("asynchronous") if name.startswith("try_") else entry


_FABRIC = "9.3/sm_100"
_ORDER = "[relaxed] [sys]"
_READS = f"shared::cta {COMPLETE_TX} mbarrier::report::fabric {_ORDER}"
_WRITES = "shared::cta mbarrier::complete_tx::16B mbarrier::report::fabric"
_OFFSETS = "offset:u64 reg, counter:u64 reg if=counted::bytes"
_HANDLE = f"[endpoint:fabric, {_OFFSETS}]"
_SIZE = "size:u32"
_SENDS = f"{_HANDLE}, <[from] bare word, {_SIZE}, +[mbarrier] bare word"
_SENDS_TENSOR = _SENDS.replace(_HANDLE, "{tensor}")
_FETCHES = f"=[to] bare word, <{_HANDLE}, {_SIZE}, +[mbarrier] bare"


def _transfer(modifiers: str, operands: str, gate: str = _FABRIC) -> Form:
    return Form(f"^async {modifiers}", operands, gate, ("relaxed needs sys",))


def _tensor_transfer(modifiers: str, operands: str) -> Form:
    return Form(
        f"{DIMENSIONS} [tile] [L2::cache_hint] override::global_address "
        f"[override::global_dim|override::global_dim_stride] {modifiers}",
        with_tensor(f"{operands}, {POLICY}", f"endpoint:u32 reg, {_OFFSETS}"),
        RUBIN,
        ("relaxed needs sys", "override::global_dim needs 1d", "override::global_dim_stride excludes 1d"),
    )


ENTRIES = (
    _multimem(
        "ld_reduce",
        "Loads from every GPU behind a multimem address, and reduces the values to one.",
        "weak|relaxed|acquire",
        "=d:{}, <[a]",
        *((text, _HOPPER) for text in (_BITWISE, "add u32|s32|u64", "min|max u32|s32|u64|s64")),
        *((f"add [acc::f32]@8.2 {text}", _HOPPER) for text in _HALVES),
        *((f"min|max {text}", _HOPPER) for text in _HALVES),
        *((f"add {text}", _HOPPER) for text in _SINGLES),
        *((f"add [acc::f16] {text}", _FP8) for text in _QUARTERS),
        *((f"min|max {text}", _FP8) for text in _QUARTERS),
    ),
    _multimem(
        "st",
        "Stores `b` on every GPU behind a multimem address.",
        "weak|relaxed|release",
        "=[a], b:{}",
        *((text, _HOPPER) for text in ("b32|b64|u32|u64|s32|s64", *_HALVES, *_SINGLES)),
        *((text, _FP8) for text in _QUARTERS),
    ),
    _multimem(
        "red",
        "Combines `b` into the memory of every GPU behind a multimem address.",
        "relaxed|release",
        "+[a] word, b:{}",
        *((text, _HOPPER) for text in (_BITWISE, "add u32|s32|u64", "min|max u32|s32|u64|s64")),
        *((f"add {text}", _HOPPER) for text in (*_HALVES, *_SINGLES)),
        *((f"min|max {text}", _HOPPER) for text in ("v2|v4|v8 f16|bf16", "v2|v4 f16x2|bf16x2")),
    ),
    movement(
        "multimem.st.async",
        "Starts storing `b` on every GPU behind a multimem address.",
        Form(
            "release gpu|sys [global] b8|b16|b32|b64|u8|u16|u32|u64|s8|s16|s32|s64|f32|f64",
            "=[a] word, b:T wider",
            _FABRIC,
        ),
    ).does("asynchronous"),
    synchronizing(
        "multimem.red.async",
        "Starts adding `b` to the memory of every GPU behind a multimem address.",
        Form("release gpu|sys [global] add u32|s32|u64", "+[a] word, b:T", _FABRIC),
    ).does("asynchronous"),
    _fabric(
        "try_get",
        "Starts copying `size` bytes from a fabric endpoint into shared memory.",
        _transfer(f"{_READS} [L2::cache_hint] b128", f"{_FETCHES}, {POLICY}"),
    ),
    _fabric(
        "try_put",
        "Starts copying `size` bytes of shared memory to a fabric endpoint.",
        _transfer(
            f"[multimem] {_WRITES} [counted::bytes|cp_mask] [L2::cache_hint] {_ORDER} b128",
            f"={_SENDS}, byte_mask:u16 braces if=cp_mask, {POLICY}",
        ),
    ),
    _fabric(
        "try_red",
        "Starts combining an array in shared memory into one at a fabric endpoint.",
        *(
            _transfer(
                f"[multimem] {_WRITES} [counted::bytes] [L2::cache_hint] {_ORDER} {operation}",
                f"+{_SENDS}, {POLICY}",
            )
            for operation in (_BITWISE, "min|max u32|s32|u64|s64|f16|bf16", "add u32|u64|f16|bf16|f32|f64")
        ),
    ),
    _fabric(
        "try_get.async.tensor",
        "Starts copying the box of a tensor at a fabric endpoint into shared memory.",
        _tensor_transfer(f"{_READS} b128", "=[to] bare word, <{tensor}, +[mbarrier] bare"),
    ),
    _fabric(
        "try_put.async.tensor",
        "Starts copying shared memory into the box of a tensor at a fabric endpoint.",
        _tensor_transfer(f"[multimem] {_WRITES} [counted::bytes] {_ORDER} b128", f"={_SENDS_TENSOR}"),
    ),
    _fabric(
        "try_red.async.tensor",
        "Starts combining shared memory, element by element, into the box of a tensor at a fabric endpoint.",
        _tensor_transfer(
            f"[multimem] {_WRITES} [counted::bytes] {_ORDER} add|min|max|and|or|xor", f"+{_SENDS_TENSOR}"
        ),
    ),
    _fabric(
        "try_pullred",
        "Starts loading an array from every member of a fabric endpoint, reduced into shared memory.",
        *(
            _transfer(
                f"multimem {_READS} {operation} sync",
                f"{_FETCHES}, membermask:u32 imm in=4294967295|-1",
                gate,
            )
            for operation, gate in (
                (_BITWISE, _FABRIC),
                ("min|max u32|s32|u64|s64|f16|bf16", _FABRIC),
                ("add u32|u64|f32", _FABRIC),
                ("add [acc::f32] f16|bf16", _FABRIC),
                ("min|max e4m3|e5m2", f"9.3/{BLACKWELL}"),
                ("add acc::f16|acc::f32 e4m3|e5m2", f"9.3/{BLACKWELL}"),
            )
        ),
    ),
    _fabric(
        "try_atom",
        "Starts an atomic update at a fabric endpoint; the old value comes back in shared memory.",
        *(
            Form(
                f"^async {_WRITES} [L2::cache_hint] relaxed sys {operation}",
                f"+{_HANDLE}, =[old] bare word, <[from] bare word, +[mbarrier] bare, {POLICY}",
                "9.4/sm_100",
            )
            for operation in (
                _BITWISE,
                "exch|cas b32|b64|b128",
                "min|max u32|s32|u64|s64|f16x2|bf16x2",
                "add u32|u64|f16x2|bf16x2|f32|f64",
            )
        ),
    ),
    _fabric(
        "submit",
        "Sends the thread's earlier fabric operations on their way.",
        Form("[op_restrict::fetching|commit_group@9.5]", gate=_FABRIC),
    ),
    _fabric(
        "wait",
        "Waits until the thread's submitted fabric operations have read their shared memory.",
        Form("sync_restrict::reads", "unused?:u32 imm", _FABRIC),
        Form(
            "sync_restrict::read",
            "pending:u32 imm",
            "9.5/sm_100",
            summary="Waits until at most `pending` of the newest fabric groups still read shared memory.",
        ),
    ),
)
