"""Conversions between types."""

from ptxsim.isa.families.common import BLACKWELL, ROUNDING
from ptxsim.isa.notation import Entry, Form

_INTEGER = "u8|u16|u32|u64|s8|s16|s32|s64"
_TO_INTEGRAL = "rni|rzi|rmi|rpi"
_FTZ = "[ftz]@1.4"
_BF16 = "bf16@7.8/sm_90"
_FP8 = "e4m3x2|e5m2x2"
_FP6_FP4 = "e2m3x2|e3m2x2|e2m1x2"
_FP8_GATE = "8.1/sm_89;7.8/sm_90"
_SMALL_GATE = f"8.6/{BLACKWELL}"
_STOCHASTIC = "8.7/sm_100a+sm_103a+sm_107a"
_S2F6_GATE = "9.1/sm_100a+sm_103a+sm_110a+sm_120a+sm_121a"

_ONE = "=d:T wider, a:U wider special"
_EXACT = "=d:T, a:U"
_TWO = "=d:T, a:U, b:U"
_SCALE = "scale:b16 if=scaled::n2::ue8m0"
_PACKS_TWO = "Converts `a` and `b`, and packs them with `a` in the upper half."
_FLOAT_RULES = ("ftz needs f32", "sat excludes bf16")

# `.sat` is refused where every source value fits the destination.
_ALWAYS_FITS = {
    "u8": "u8|u16|u32|u64|s16|s32|s64",
    "u16": "u16|u32|u64|s32|s64",
    "u32": "u32|u64|s64",
    "u64": "u64",
    "s8": "s8|s16|s32|s64",
    "s16": "s16|s32|s64",
    "s32": "s32|s64",
    "s64": "s64",
}
_NEEDLESS_SATURATION = tuple(
    f"U={source} T={wider.replace('|', '|T=')} excludes sat" for source, wider in _ALWAYS_FITS.items()
)


def _operands_with_bf16(modifiers: str, gate: str = "", rules: tuple[str, ...] = _FLOAT_RULES) -> Form:
    """`bf16` values need registers of exactly their width, and then so does the other operand."""
    return Form(modifiers, lambda spelling: _EXACT if "bf16" in spelling.types else _ONE, gate, rules)


ENTRIES = (
    Entry(
        "cvt",
        "data-movement-and-conversion-instructions-cvt",
        "Converts `a` from the second type to the first.",
        Form(f"[sat] {_INTEGER} {_INTEGER}", _ONE, rules=_NEEDLESS_SATURATION),
        _operands_with_bf16(f"{_TO_INTEGRAL} {_FTZ} [sat] {_INTEGER} f16|f32|f64|{_BF16}"),
        _operands_with_bf16(f"{ROUNDING} {_FTZ} [sat] f16|f32|f64|{_BF16} {_INTEGER}"),
        *(
            _operands_with_bf16(f"[{_TO_INTEGRAL}] {_FTZ} [sat] {name} {name}")
            for name in ("f16", "f32", "f64", _BF16)
        ),
        _operands_with_bf16(f"{_FTZ} [sat] f32|f64 f16"),
        _operands_with_bf16(f"{_FTZ} [sat] f64 f32"),
        _operands_with_bf16(f"[{ROUNDING}] [ftz]@7.8/sm_90 f32|f64@7.8/sm_90 bf16", "7.1/sm_80"),
        _operands_with_bf16(f"{ROUNDING} {_FTZ} [sat] f16 f32|f64"),
        _operands_with_bf16(f"{ROUNDING} {_FTZ} [sat] f32 f64"),
        _operands_with_bf16(f"[{ROUNDING}] f16 bf16", "7.8/sm_90"),
        _operands_with_bf16(f"[{ROUNDING}] bf16 f16", "7.8/sm_90"),
        _operands_with_bf16(f"{ROUNDING} bf16 f64", "7.8/sm_90"),
        _operands_with_bf16("rn|rz|rm@7.8/sm_90|rp@7.8/sm_90 [ftz]@7.8/sm_90 bf16 f32", "7.0/sm_80"),
        _operands_with_bf16("rn|rz [relu]@7.0/sm_80 [satfinite]@8.1 f16|bf16@7.0/sm_80 f32"),
        Form(
            "rn|rz [relu] [satfinite]@8.1 f16x2 f32", "=d:T wider, a:U, b:U", "7.0/sm_80", summary=_PACKS_TWO
        ),
        Form("rn|rz [relu] [satfinite]@8.1 bf16x2 f32", _TWO, "7.0/sm_80", summary=_PACKS_TWO),
        Form(
            "rs [relu] [satfinite] f16x2|bf16x2 f32", f"{_TWO}, random:b32", _STOCHASTIC, summary=_PACKS_TWO
        ),
        Form("rna [satfinite]@8.1 tf32 f32", _EXACT, "7.0/sm_80"),
        Form("rn|rz [satfinite]@8.6/sm_100 [relu] tf32 f32", _EXACT, "7.8/sm_90"),
        Form(f"rn satfinite [relu] {_FP8} f32", _TWO, _FP8_GATE, summary=_PACKS_TWO),
        Form(f"rn satfinite [relu] {_FP8} f16x2|bf16x2@9.1/{BLACKWELL}", _EXACT, _FP8_GATE),
        Form(f"rn [relu] f16x2 {_FP8}", _EXACT, _FP8_GATE),
        Form(f"rn satfinite [relu] {_FP6_FP4} f32", _TWO, _SMALL_GATE, summary=_PACKS_TWO),
        Form(f"rn satfinite [relu] {_FP6_FP4} f16x2|bf16x2", _EXACT, f"9.1/{BLACKWELL}"),
        Form(f"rn [relu] f16x2 {_FP6_FP4}", _EXACT, _SMALL_GATE),
        Form(
            f"rn [relu] [satfinite] [scaled::n2::ue8m0] bf16x2 {_FP8}|{_FP6_FP4}",
            f"{_EXACT}, {_SCALE}",
            f"9.2/{BLACKWELL}",
        ),
        Form(
            "rs [relu] satfinite e4m3x4|e5m2x4|e2m3x4|e3m2x4|e2m1x4 f32",
            "=d:T, a:U*4, random:b32",
            _STOCHASTIC,
            summary="Converts four values, and packs them with the first one uppermost.",
        ),
        Form("rz|rp [satfinite] ue8m0x2 f32", _TWO, _SMALL_GATE, summary=_PACKS_TWO),
        Form("rz|rp [satfinite] ue8m0x2 bf16x2", _EXACT, _SMALL_GATE),
        Form("rn bf16x2 ue8m0x2", _EXACT, _SMALL_GATE),
        Form(
            "rn satfinite [relu] [scaled::n2::ue8m0] s2f6x2 f32",
            f"{_TWO}, {_SCALE}",
            _S2F6_GATE,
            (),
            _PACKS_TWO,
        ),
        Form("rn satfinite [relu] [scaled::n2::ue8m0] s2f6x2 bf16x2", f"{_EXACT}, {_SCALE}", _S2F6_GATE),
        Form("rn [satfinite] [relu] [scaled::n2::ue8m0] bf16x2 s2f6x2", f"{_EXACT}, {_SCALE}", _S2F6_GATE),
    ),
    Entry(
        "cvt.pack",
        "data-movement-and-conversion-instructions-cvt-pack",
        "Clamps `a` and `b` to a narrow integer type, and packs them into the low bits; `c` fills the rest.",
        Form("sat u16|s16 s32", "=d:u32, a:U, b:U", "6.5/sm_72"),
        Form("sat u8|s8|u4@sm_75|s4@sm_75|u2@sm_75|s2@sm_75 s32 b32", "=d:u32, a:U, b:U, c:V", "6.5/sm_72"),
    ),
)
