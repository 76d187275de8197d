"""Comparison, selection, logic and shifts."""

from ptxsim.isa.families.common import BINARY, BITS, INTEGER, RUBIN, UNARY
from ptxsim.isa.notation import Entry, Form, chapter

_ORDER = "eq|ne|lt|le|gt|ge"
_UNSIGNED_ORDER = "lo|ls|hi|hs"
_FLOAT_ORDER = "equ|neu|ltu|leu|gtu|geu|num|nan"
_COMPARE = f"{_ORDER}|{_UNSIGNED_ORDER}|{_FLOAT_ORDER} [and|or|xor] [ftz]@1.4"
_HALF_COMPARE = f"{_ORDER}|{_FLOAT_ORDER} [and|or|xor]"
_SCALAR = f"{BITS}|{INTEGER}|f32|f64"
_COMBINED = "c:pred if=and|or|xor"
_SET = f"=d:T, a:U, b:U, {_COMBINED}"
_COMPARES = "Compares `a` with `b`[`c`: , and combines the answer with `c`,]"
_CHOICES = "=d:T, a:T copied, b:T copied"
_SET_SUMMARY = f"{_COMPARES} into `d`: [T=float: 1.0 / all ones[!`d`:  or 1.0]] for true, and 0 for false."
_SETP_SUMMARY = f"{_COMPARES} into the predicate `p`."
_comparison = chapter("comparison-and-selection-instructions")
_logic = chapter("logic-and-shift-instructions")


def _compare_rules(slot: str) -> tuple[str, ...]:
    def of(names: str) -> str:
        return "|".join(f"{slot}={name}" for name in names.split("|"))

    return (
        f"{of(BITS)} needs eq|ne",
        f"{_UNSIGNED_ORDER} needs {of('u16|u32|u64')}",
        f"{_FLOAT_ORDER} needs {of('f16|f32|f64')}",
        f"ftz needs {of('f16|f32')}",
    )


def _bitwise(name: str, summary: str, truth: str, operands: str = BINARY) -> Entry:
    return _logic(name, f"[pred: Is true when {truth}. / {summary}]", Form(f"pred|{BITS}", operands))


ENTRIES = (
    _comparison(
        "set",
        _SET_SUMMARY,
        Form(f"{_COMPARE} u32|s32|f32 {_SCALAR}", _SET, rules=_compare_rules("U")),
        Form(
            f"{_ORDER}|{_UNSIGNED_ORDER} u8x4|s8x4|u16x2|s16x2",
            BINARY,
            RUBIN,
            (f"{_UNSIGNED_ORDER} needs u8x4|u16x2",),
        ),
    ),
    Entry(
        "set",
        "half-precision-comparison-instructions-set",
        _SET_SUMMARY,
        Form(f"{_COMPARE} f16 {_SCALAR}|f16", _SET, "4.2/sm_53", _compare_rules("U")),
        Form(
            f"{_COMPARE} bf16 {_SCALAR}|f16", _SET, "7.8/sm_90", (*_compare_rules("U"), "bf16 excludes ftz")
        ),
        Form(f"{_HALF_COMPARE} [ftz] u16|s16|u32|s32 f16", _SET, "6.5/sm_53"),
        Form(f"{_HALF_COMPARE} [ftz] f16x2|u32@6.5|s32@6.5 f16x2", _SET, "4.2/sm_53"),
        Form(f"{_HALF_COMPARE} u16|s16|u32|s32|bf16 bf16", _SET, "7.8/sm_90"),
        Form(f"{_HALF_COMPARE} bf16x2|u32|s32 bf16x2", _SET, "7.8/sm_90"),
    ),
    _comparison(
        "setp",
        f"{_SETP_SUMMARY} In `p|q`, `q` starts from the opposite answer.",
        Form(
            f"{_COMPARE} {_SCALAR}",
            f"=p:pred pair sink, a:T, b:T, {_COMBINED}",
            rules=_compare_rules("T"),
        ),
    ),
    Entry(
        "setp",
        "half-precision-comparison-instructions-setp",
        f"{_SETP_SUMMARY}[f16x2|bf16x2:  `p|q` takes the answers for the low and the high half.]",
        Form(f"{_HALF_COMPARE} [ftz] f16", f"=p:pred sink, a:T, b:T, {_COMBINED}", "4.2/sm_53"),
        Form(f"{_HALF_COMPARE} [ftz] f16x2", f"=p:pred pair sink, a:T, b:T, {_COMBINED}", "4.2/sm_53"),
        Form(f"{_HALF_COMPARE} bf16", f"=p:pred sink, a:T, b:T, {_COMBINED}", "7.8/sm_90"),
        Form(f"{_HALF_COMPARE} bf16x2", f"=p:pred pair sink, a:T, b:T, {_COMBINED}", "7.8/sm_90"),
    ),
    _comparison("selp", "Gives `a` when `c` is true, else `b`.", Form(_SCALAR, f"{_CHOICES}, c:pred")),
    _comparison(
        "slct",
        "Gives `a` when `c` is zero or more, else `b`.",
        Form(f"[ftz]@1.4 {_SCALAR} s32|f32", f"{_CHOICES}, c:U", rules=("ftz needs U=f32",)),
    ),
    _bitwise("and", "Keeps the bits that are set in both `a` and `b`.", "`a` and `b` both are"),
    _bitwise("or", "Keeps the bits that are set in `a` or `b`.", "`a` or `b` is"),
    _bitwise("xor", "Sets the bits in which `a` and `b` differ.", "`a` and `b` differ"),
    _bitwise("not", "Flips every bit of `a`.", "`a` is false", UNARY),
    _logic("cnot", "Gives 1 when `a` is zero, else 0, like C's `!`.", Form(BITS, UNARY)),
    _logic(
        "lop3",
        "Applies the truth table `table` to each bit of `a`, `b` and `c`.",
        Form("b32", "=d:T sink, a:T, b:T, c:T, table:u32 imm", "4.3/sm_50"),
        Form(
            "and|or b32",
            "=d:T paired sink decides, a:T, b:T, c:T, table:u32 imm, q:pred",
            "8.2/sm_70",
            summary="Applies the truth table `table` to each bit; `p` is `d != 0`, combined with `q`.",
        ),
    ).does("packs"),
    _logic(
        "shf",
        "Shifts the 64 bits `high:low` by `count`, and keeps [l: the high half / [r: the low / one] half].",
        Form("^l|r clamp|wrap b32", "=d:T, low:T, high:T, count:u32", "3.1/sm_32"),
    ).does("packs"),
    _logic("shl", "Shifts `a` left by `count` bits, filling with zeros.", Form(BITS, "=d:T, a:T, count:u32")),
    _logic(
        "shr",
        "Shifts `a` right by `count` bits[`a`: , filling with [signed: its sign / zeros]].",
        Form(f"{BITS}|{INTEGER}", "=d:T, a:T, count:u32"),
    ),
)
