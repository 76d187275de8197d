"""PTX's types, their widths, and which registers may stand where a type is wanted."""

_BY_WIDTH = {
    1: "pred b1",
    2: "b2 u2 s2",
    4: "b4 u4 s4 e2m1",
    8: "b8 u8 s8 e4m3 e5m2 e2m3 e3m2 ue8m0 ue4m3 e2m1x2",
    16: "b16 u16 s16 f16 bf16 e4m3x2 e5m2x2 e2m3x2 e3m2x2 ue8m0x2 ue5m3x2 s2f6x2 e2m1x4",
    32: "b32 u32 s32 f32 tf32 f16x2 bf16x2 u16x2 s16x2 u8x4 s8x4 "
    "e4m3x4 e5m2x4 e2m3x4 e3m2x4 ue8m0x4 e2m1p4x4",
    64: "b64 u64 s64 f64 f32x2",
    128: "b128",
}
TYPE_BITS = {name: bits for bits, names in _BY_WIDTH.items() for name in names.split()}

BITS = frozenset({"b8", "b16", "b32", "b64", "b128"})
INTEGERS = frozenset({"u8", "u16", "u32", "u64", "s8", "s16", "s32", "s64"})
FLOATS = frozenset({"f16", "f32", "f64"})
HANDLES = ("texref", "samplerref", "surfref")
VARIABLE_TYPES = BITS | INTEGERS | FLOATS | {"f16x2"}
REGISTER_TYPES = VARIABLE_TYPES | {"pred"}


def same_class(register: str, wanted: str) -> bool:
    """Whether the types agree once their widths are set aside."""
    if register == wanted:
        return True
    if "pred" in (register, wanted):
        return False
    if register in BITS or wanted in BITS:
        return True
    if register == "f16x2":  # ptxas lets this one pass for an integer
        return wanted in INTEGERS or wanted in ("u16x2", "s16x2", "u8x4", "s8x4")
    return register in INTEGERS and wanted in INTEGERS


def fits(register: str, wanted: str, wider: bool = False) -> bool:
    """Whether a register may hold a value of the wanted type. Loads, stores and `cvt` allow `wider` ones."""
    have, need = TYPE_BITS.get(register, 0), TYPE_BITS.get(wanted, 0)
    return same_class(register, wanted) and (have == need or (wider and have > need))


def stored_bits(name: str) -> int:
    """Where ptxas compares only widths, a predicate counts as 32 bits."""
    return 32 if name == "pred" else TYPE_BITS[name]


def doubled(name: str) -> str:
    """The result type of `mul.wide`."""
    return f"{name[0]}{2 * TYPE_BITS[name]}"
