"""Integer arithmetic, carry chains and bit fields."""

from ptxsim.isa.families.common import BINARY, INTEGER, TERNARY, UNARY
from ptxsim.isa.notation import Entry, Form, chapter

_CARRIED = "u32|s32|u64@4.3/sm_20|s64@4.3/sm_20"
_WIDE_CARRY = ("cc u64|s64 @4.3/sm_20",)
_BYTES = "9.2/sm_120f+sm_107f"
_entry = chapter("integer-arithmetic-instructions")
_carrying = chapter("extended-precision-arithmetic-instructions")


def _extreme(name: str, which: str) -> Entry:
    return _entry(
        name,
        f"Gives the {which} of `a` and `b`.",
        Form(INTEGER, BINARY),
        Form("relu s32", BINARY, "8.0/sm_90"),
        Form("[relu] s16x2|u16x2", BINARY, "8.0/sm_90", ("relu needs s16x2",)),
        Form("[relu] s8x4|u8x4", BINARY, _BYTES, ("relu needs s8x4",)),
    )


ENTRIES = (
    _entry(
        "add",
        "Adds `a` and `b`.",
        Form(
            f"[sat] {INTEGER}", "=d:T, a:T base, b:T base", rules=("sat needs s32|u32", f"sat u32 @{_BYTES}")
        ),
        Form(f"[sat]@{_BYTES} u16x2|s16x2", BINARY, "8.0/sm_90"),
        Form("[sat] u8x4|s8x4", BINARY, _BYTES),
    ),
    _entry(
        "sub",
        "Subtracts `b` from `a`.",
        Form(f"[sat] {INTEGER}", "=d:T, a:T base, b:T", rules=("sat needs s32",)),
        Form("[sat] u8x4|s8x4", BINARY, _BYTES),
    ),
    _entry(
        "mul",
        "Multiplies `a` by `b`.",
        Form(f"^lo|hi {INTEGER}", BINARY),
        Form("^wide u16|u32|s16|s32", "=d:wide, a:T, b:T"),
    ),
    _entry(
        "mad",
        "Multiplies `a` by `b`, and adds `c`.",
        Form(f"^lo|hi [sat] {INTEGER}", f"{TERNARY} base", rules=("sat needs hi", "sat needs s32")),
        Form("^wide u16|u32|s16|s32", "=d:wide, a:T, b:T, c:wide base"),
    ),
    _entry("mul24", "Multiplies the low 24 bits of `a` and `b` into 48.", Form("^lo|hi u32|s32", BINARY)),
    _entry(
        "mad24",
        "Multiplies the low 24 bits of `a` and `b`, and adds `c` to 32 bits of the product.",
        Form("^lo|hi [sat] u32|s32", TERNARY, rules=("sat needs hi", "sat needs s32")),
    ),
    _entry("sad", "Adds the distance between `a` and `b` to `c`.", Form(INTEGER, TERNARY)),
    _entry("div", "Divides `a` by `b`, dropping the fraction.", Form(INTEGER, BINARY)),
    _entry("rem", "Gives what is left of `a` after dividing it by `b`.", Form(INTEGER, BINARY)),
    _entry("abs", "Gives the magnitude of `a`.", Form("s16|s32|s64", UNARY)),
    _entry("neg", "Changes the sign of `a`.", Form(f"s16|s32|s64|s8x4@{_BYTES}", UNARY)),
    _extreme("min", "smaller"),
    _extreme("max", "larger"),
    _entry("popc", "Counts the bits that are set in `a`.", Form("b32|b64", "=d:u32, a:T", "2.0/sm_20")),
    _entry(
        "clz",
        "Counts the zeros above the highest set bit of `a`.",
        Form("b32|b64", "=d:u32, a:T", "2.0/sm_20"),
    ),
    _entry(
        "bfind",
        "Finds the highest bit of `a` that is [unsigned: set / not a sign bit]; "
        "gives 0xffffffff when there is none.",
        Form("[shiftamt] u32|u64|s32|s64", "=d:u32, a:T", "2.0/sm_20"),
    ),
    _entry(
        "fns",
        "Finds the `offset`-th set bit of `mask`, counting up or down from bit `base`.",
        Form("b32", "=d:T, mask:T, base:b32, offset:b32", "6.0/sm_30"),
    ),
    _entry("brev", "Reverses the order of the bits of `a`.", Form("b32|b64", UNARY, "2.0/sm_20")),
    _entry(
        "bfe",
        "Takes `length` bits of `a` from bit `start` on[signed: , and extends their sign].",
        Form("u32|u64|s32|s64", "=d:T, a:T, start:u32 in=0..255, length:u32 in=0..255", "2.0/sm_20"),
    ),
    _entry(
        "bfi",
        "Gives `b` with `length` bits from bit `start` on replaced by the low bits of `a`.",
        Form("b32|b64", "=d:T, a:T, b:T, start:u32 in=0..255, length:u32 in=0..255", "2.0/sm_20"),
    ).does("packs"),
    _entry(
        "szext",
        "Keeps the low `length` bits of `a`[signed: , and extends their sign].",
        Form("clamp|wrap u32|s32", "=d:T, a:T, length:u32", "7.6/sm_70"),
    ),
    _entry(
        "bmsk",
        "Makes a mask of `length` ones from bit `start` on.",
        Form("clamp|wrap b32", "=d:u32, start:u32, length:u32", "7.6/sm_70"),
    ),
    _entry(
        "dp4a",
        "Multiplies the four bytes of `a` by those of `b`, and adds the products to `c`.",
        Form("u32|s32 u32|s32", "=d:u32, a:T, b:U, c:u32", "5.0/sm_61"),
    ),
    _entry(
        "dp2a",
        "Multiplies the two halves of `a` by two bytes of `b`, and adds the products to `c`.",
        Form("^lo|hi u32|s32 u32|s32", "=d:u32, a:T, b:U, c:u32", "5.0/sm_61"),
    ),
    _entry(
        "clmad",
        "Multiplies `a` by `b` without carries, and XORs half of the product with `c`.",
        Form("^lo|hi u64|s64", TERNARY, "9.3/sm_80"),
    ),
    _carrying(
        "add",
        "Adds `a` and `b`, and records the carry.",
        Form(f"cc {_CARRIED}", BINARY, "1.2"),
        section="add-cc",
    ),
    _carrying(
        "addc",
        "Adds `a`, `b` and the carry flag.",
        Form("[cc] u32|s32|u64|s64", BINARY, "1.2", _WIDE_CARRY),
    ).does("reads_carry"),
    _carrying(
        "sub",
        "Subtracts `b` from `a`, and records the borrow.",
        Form(f"cc {_CARRIED}", BINARY, "1.2"),
        section="sub-cc",
    ),
    _carrying(
        "subc",
        "Subtracts `b` and the borrow from `a`.",
        Form("[cc] u32|s32|u64|s64", BINARY, "1.2", _WIDE_CARRY),
    ).does("reads_carry"),
    _carrying(
        "mad",
        "Adds `c` to half of the product of `a` and `b`, and records the carry.",
        Form(f"^lo|hi cc {_CARRIED}", TERNARY, "3.0/sm_20"),
        section="mad-cc",
    ),
    _carrying(
        "madc",
        "Adds `c` and the carry flag to half of the product of `a` and `b`.",
        Form("^lo|hi [cc] u32|s32|u64|s64", TERNARY, "3.0/sm_20", _WIDE_CARRY),
    ).does("reads_carry"),
)
