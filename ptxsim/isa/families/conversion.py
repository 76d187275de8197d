"""Conversions between types."""

from ptxsim.isa.families.common import BLACKWELL, ROUNDING, RUBIN, movement
from ptxsim.isa.notation import Form

_INTEGER = "u8|u16|u32|u64|s8|s16|s32|s64"
_TO_INTEGRAL = "rni|rzi|rmi|rpi"
_FTZ = "[ftz]@1.4"
_BF16 = "bf16@7.8/sm_90"
_FP8 = "e4m3x2|e5m2x2"
_FP6_FP4 = "e2m3x2|e3m2x2|e2m1x2"
_FP8_GATE = "8.1/sm_89;7.8/sm_90"
_SMALL_GATE = f"8.6/{BLACKWELL}"
_STOCHASTIC = "8.7/sm_100a+sm_103a+sm_107a"
_FIXED_GATE = "9.1/sm_100a+sm_103a+sm_107a+sm_110a+sm_120a+sm_121a"

_ONE = "=d:T wider, a:U wider"
_EXACT = "=d:T, a:U"
_TWO = "=d:T, a:U, b:U"
_SCALE = "scale:b16 reg untyped if=scaled::n2::ue8m0, scale:b8 reg untyped if=scaled::n1::ue8m0"
_RANDOM = "random:b32 reg untyped"
_PZO = f"[pzo]@{RUBIN}"
_NARROW = f"rn|rz@{RUBIN} satfinite [relu] {_PZO} [scaled::n1::ue8m0]@{RUBIN}"
_SCALED = f"{_EXACT}, {_SCALE}"
_TO_FIXED = f"rn|rz@{RUBIN} satfinite [relu] [scaled::n2::ue8m0]"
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


def _scalar(modifiers: str, gate: str = "", rules: tuple[str, ...] = _FLOAT_RULES) -> Form:
    """`bf16` values need registers of exactly their width, and then so does the other operand."""
    return Form(modifiers, lambda spelling: _EXACT if "bf16" in spelling.types else _ONE, gate, rules)


def _two(modifiers: str, gate: str, operands: str = f"{_TWO}, {_SCALE}") -> Form:
    summary = "Converts `a` and `b` from <U>, and packs them with `a` in the upper half."
    return Form(f"{modifiers} f32", operands, gate, summary=summary)


ENTRIES = (
    movement(
        "cvt",
        "Converts `a` from [`a`: <U> to <T> / the second type to the first]"
        "[T=signed|T=unsigned: , clamping to its range].",
        Form(
            f"[sat] {_INTEGER} {_INTEGER}",
            f"{_ONE} base special",
            rules=_NEEDLESS_SATURATION,
            summary="Converts `a` from <U> to <T>[!sat: [narrows: , keeping its low bits]"
            "[widens: , filling with [U=signed: its sign / zeros]]].",
        ),
        _scalar(f"{_TO_INTEGRAL} {_FTZ} [sat] {_INTEGER} f16|f32|f64|{_BF16}"),
        _scalar(f"{ROUNDING} {_FTZ} [sat] f16|f32|f64|{_BF16} {_INTEGER}"),
        *(_scalar(f"[{_TO_INTEGRAL}] {_FTZ} [sat] {name} {name}") for name in ("f16", "f32", "f64", _BF16)),
        _scalar(f"{_FTZ} [sat] f32|f64 f16"),
        _scalar(f"{_FTZ} [sat] f64 f32"),
        _scalar(f"[{ROUNDING}] [ftz]@7.8/sm_90 f32|f64@7.8/sm_90 bf16", "7.1/sm_80"),
        _scalar(f"{ROUNDING} {_FTZ} [sat] f16 f32|f64"),
        _scalar(f"{ROUNDING} {_FTZ} [sat] f32 f64"),
        _scalar(f"[{ROUNDING}] f16 bf16", "7.8/sm_90"),
        _scalar(f"[{ROUNDING}] bf16 f16", "7.8/sm_90"),
        _scalar(f"{ROUNDING} bf16 f64", "7.8/sm_90"),
        _scalar(f"{ROUNDING} [ftz] {_PZO} bf16 f32", "7.0/sm_80"),
        _scalar("rm|rp pzo f16 f32", RUBIN),
        _scalar(f"rn|rz [relu]@7.0/sm_80 [satfinite]@8.1/sm_70 {_PZO} f16|bf16@7.0/sm_80 f32"),
        _two(f"rn|rz [relu] [satfinite]@8.1 {_PZO} f16x2", "7.0/sm_80", "=d:T wider, a:U wider, b:U wider"),
        _two(f"rn|rz [relu] [satfinite]@8.1 {_PZO} bf16x2", "7.0/sm_80"),
        _two("rs [relu] [satfinite] f16x2", _STOCHASTIC, f"=d:T wider, a:U wider, b:U wider, {_RANDOM}"),
        _two("rs [relu] [satfinite] bf16x2", _STOCHASTIC, f"{_TWO}, {_RANDOM}"),
        Form("rna [satfinite]@8.1 tf32 f32", _EXACT, "7.0/sm_80"),
        Form(f"rn|rz [satfinite]@8.6/sm_100 [relu] {_PZO} tf32 f32", _EXACT, "7.8/sm_90"),
        _two(f"{_NARROW} {_FP8}", _FP8_GATE),
        _two(f"{_NARROW} {_FP6_FP4}", _SMALL_GATE),
        *(
            Form(
                f"{modifiers} e2m1p4x4 f32",
                "=d:T loose braces, a:U loose braces, b:U loose braces",
                rules=("relu @7.0/sm_80", "satfinite @6.0/sm_70"),
                is_quirk=True,
            )
            for modifiers in ("rn|rz [satfinite] [relu]", "rm|rp [satfinite]")
        ),
        Form(f"{_NARROW} {_FP8} f16x2", _SCALED, _FP8_GATE),
        Form(f"{_NARROW} {_FP8} bf16x2", f"=d:T, a:U loose braces, {_SCALE}", f"9.1/{BLACKWELL}"),
        Form(f"{_NARROW} {_FP6_FP4} f16x2|bf16x2", f"=d:T, a:U loose braces, {_SCALE}", f"9.1/{BLACKWELL}"),
        Form(f"rn [relu] f16x2 {_FP8}", _EXACT, _FP8_GATE),
        Form(f"rn [relu] f16x2 {_FP6_FP4}", _EXACT, _SMALL_GATE),
        Form(
            f"rn [relu] [satfinite] [scaled::n2::ue8m0] bf16x2 {_FP8}|{_FP6_FP4}", _SCALED, f"9.2/{BLACKWELL}"
        ),
        Form(
            "rs [relu] satfinite e4m3x4|e5m2x4|e2m3x4|e3m2x4|e2m1x4 f32",
            f"=d:T, a:U*4, {_RANDOM}",
            _STOCHASTIC,
            summary="Converts four values, and packs them with the first one uppermost.",
        ),
        _two("rz|rp [satfinite] ue8m0x2", _SMALL_GATE),
        Form("rz|rp [satfinite] ue8m0x2 bf16x2", _EXACT, _SMALL_GATE),
        Form("rn bf16x2 ue8m0x2", _EXACT, _SMALL_GATE),
        _two(f"{_TO_FIXED} s2f6x2", _FIXED_GATE, f"=d:T loose braces, a:U, b:U, {_SCALE}"),
        Form(f"{_TO_FIXED} s2f6x2 bf16x2", f"=d:T loose, a:U, {_SCALE}", _FIXED_GATE),
        Form("rn [satfinite] [relu] [scaled::n2::ue8m0] bf16x2 s2f6x2", _SCALED, _FIXED_GATE),
        *(
            form
            for rounding in ("rn|rz|rp", "rn|rz scaled::n1::ue8m0")
            for form in (
                _two(f"{rounding} [satfinite] ue5m3x2", RUBIN),
                Form(
                    f"{rounding} [satfinite] ue5m3x2 f16x2|bf16x2",
                    "=d:T, a:U reg loose if=scaled::n1::ue8m0, a:U if=!scaled::n1::ue8m0, "
                    f"{_SCALE}, unused?:b8 reg wider if=!scaled::n1::ue8m0",
                    RUBIN,
                ),
            )
        ),
        Form("rn f16x2 ue5m3x2", _EXACT, RUBIN),
        Form("rn [satfinite] [scaled::n2::ue8m0] bf16x2 ue5m3x2", _SCALED, RUBIN),
    ),
    movement(
        "cvt.pack",
        "Clamps `a` and `b` to a narrow type, and packs them into the low bits[`c`: ; `c` fills the rest].",
        Form("sat u16|s16 s32", "=d:u32 wider slot, a:U wider, b:U wider", "6.5/sm_72"),
        Form(
            "sat u8|s8|u4@sm_75|s4@sm_75|u2@sm_75|s2@sm_75 s32 b32",
            "=d:u32 wider slot, a:U wider, b:U wider, c:V wider",
            "6.5/sm_72",
        ),
    ).does("packs"),
)
