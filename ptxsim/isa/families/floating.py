"""Floating-point arithmetic in single, double, half and mixed precision."""

from ptxsim.isa.families.common import BINARY, ROUNDING, RUBIN, TERNARY, UNARY
from ptxsim.isa.notation import Entry, Form, chapter

_BEFORE_EXPLICIT_ROUNDING = "<1.4"
_FTZ = "[ftz]@1.4"
_LATE_ROUNDING = "rn|rz@2.0/sm_20|rm@2.0/sm_20|rp@2.0/sm_20"
_XORSIGN = "[xorsign]@7.2/sm_86 [abs]"
_XORSIGN_RULES = ("xorsign needs abs", "abs needs xorsign")
_entry = chapter("floating-point-instructions")
_half = chapter("half-precision-floating-point-instructions")
_mixed = chapter("mixed-precision-floating-point-instructions")


def _basic(name: str, summary: str) -> tuple[Entry, Entry]:
    return (
        _entry(
            name,
            summary,
            Form(f"[rn|rz|rm@sm_20|rp@sm_20] {_FTZ} [sat] f32", BINARY),
            Form(f"[{ROUNDING}] f64", BINARY),
            Form(f"[{ROUNDING}] [ftz] f32x2", BINARY, "8.6/sm_100"),
        ),
        _half(
            name,
            summary,
            Form("[rn] [ftz] [sat] f16|f16x2", BINARY, "4.2/sm_53"),
            Form("[rn] bf16|bf16x2", BINARY, "7.8/sm_90"),
        ),
    )


def _sign(name: str, summary: str, half_version: str) -> tuple[Entry, Entry]:
    return (
        _entry(name, summary, Form(f"{_FTZ} f32", UNARY), Form("f64", UNARY)),
        _half(
            name,
            summary,
            Form("[ftz] f16|f16x2", UNARY, f"{half_version}/sm_53"),
            Form("bf16|bf16x2", UNARY, "7.0/sm_80"),
        ),
    )


def _extreme(name: str, which: str) -> tuple[Entry, Entry]:
    summary = f"Gives the {which} of its inputs[!NaN: ; a NaN loses to a number]."
    return (
        _entry(
            name,
            summary,
            Form(f"{_FTZ} [NaN]@7.0/sm_80 {_XORSIGN} f32", BINARY, rules=_XORSIGN_RULES),
            Form("[ftz] [NaN] [abs] f32", TERNARY, "8.8/sm_100"),
            Form("f64", BINARY),
        ),
        _half(
            name,
            summary,
            Form(f"[ftz] [NaN] {_XORSIGN} f16|f16x2", BINARY, "7.0/sm_80", _XORSIGN_RULES),
            Form(f"[NaN] {_XORSIGN} bf16|bf16x2", BINARY, "7.0/sm_80", _XORSIGN_RULES),
        ),
    )


def _exact_or_fast(operands: str, flush: str = "") -> tuple[Form, ...]:
    return (
        Form("approx [ftz] f32", operands, "1.4"),
        Form(f"{ROUNDING} [ftz] f32", operands, "2.0/sm_20"),
        Form(f"{_LATE_ROUNDING} {flush} f64", operands, "1.4"),
        Form("f32|f64", operands, _BEFORE_EXPLICIT_ROUNDING),
    )


def _approximate(name: str, summary: str, *more: Form) -> Entry:
    forms = Form("approx [ftz] f32", UNARY, "1.4"), Form("f32", UNARY, _BEFORE_EXPLICIT_ROUNDING)
    return _entry(name, summary, *forms, *more)


def _circular(name: str, function: str) -> Entry:
    summary = f"Approximates the {function} of `a`, in"
    in_turns = Form("approx 2pi ftz f32", UNARY, "9.5", summary=f"{summary} whole turns.")
    return _approximate(name, f"{summary} radians.", in_turns)


_FUSED = "Multiplies `a` by `b` and adds `c`, rounding once."
_FP8X4 = "e5m2x4|e4m3x4"
_ANY_X4 = f"{_FP8X4}|e3m2x4|e2m3x4|e2m1x4|e2m1p4x4|ue8m0x4"
_NARROWED = ("ftz f16x2 f32x2 f32x2", "bf16x2 f32x2 f32x2")
_THREE_TYPES = "=d:T, a:U, b:V"


def _mixed_sum(name: str, summary: str) -> Entry:
    return _mixed(
        name,
        summary,
        Form(f"[{ROUNDING}] [sat] f32 f16|bf16", "=d:T, a:U, b:T", "8.6/sm_100"),
        Form(f"[{ROUNDING}] f32x2 f16x2|bf16x2 f32x2", _THREE_TYPES, RUBIN),
        *(Form(f"[rz] {types}", _THREE_TYPES, RUBIN) for types in _NARROWED),
    )


def _quads(name: str, verb: str, types: str, operands: str) -> Entry:
    form = Form(
        f"[rn] [satfinite] {_FP8X4} {types}",
        operands.replace(",", " braces,") + " braces",
        "9.4/sm_100a+sm_103a",
    )
    summary = f"{verb} four packed numbers of 8 bits or fewer at once."
    return Entry(name, f"alternate-floating-point-instructions-{name}", summary, form)


_TANH = "Approximates the hyperbolic tangent of `a`."
_EX2 = "Approximates 2 to the power `a`."

ENTRIES = (
    _entry(
        "testp",
        "Tests which class of number `a` is in.",
        Form("[finite|infinite|number|notanumber|normal|subnormal] f32|f64", "=p:pred, a:T", "2.0/sm_20"),
    ),
    _entry("copysign", "Gives `b` with the sign of `a`.", Form("f32|f64", BINARY, "2.0/sm_20")),
    *_basic("add", "Adds `a` and `b`."),
    *_basic("sub", "Subtracts `b` from `a`."),
    *_basic("mul", "Multiplies `a` by `b`."),
    _entry(
        "fma",
        _FUSED,
        Form(f"{ROUNDING} [ftz] [sat] f32", TERNARY, "2.0/sm_20"),
        Form(f"{ROUNDING} f64", TERNARY, "1.4"),
        Form(f"{ROUNDING} [ftz] f32x2", TERNARY, "8.6/sm_100"),
    ),
    _half(
        "fma",
        _FUSED,
        Form(
            "rn [ftz] [sat|relu@7.0/sm_80] [oob]@8.1/sm_90 f16|f16x2",
            TERNARY,
            "4.2/sm_53",
            ("oob excludes ftz",),
        ),
        Form(f"{ROUNDING} [relu] [oob]@8.1/sm_90 bf16|bf16x2", TERNARY, "7.0/sm_80"),
    ),
    _entry(
        "mad",
        _FUSED,
        Form(f"{ROUNDING} [ftz] [sat] f32", TERNARY, "2.0/sm_20"),
        Form(f"{ROUNDING} f64", TERNARY),
        Form(f"{_FTZ} [sat] f32", TERNARY, "<3.2;<sm_20", summary="Multiplies `a` by `b`, and adds `c`."),
        Form("f64", TERNARY, _BEFORE_EXPLICIT_ROUNDING),
    ),
    _entry("div", "Divides `a` by `b`.", *_exact_or_fast(BINARY), Form("^full [ftz] f32", BINARY, "1.4")),
    *_sign("abs", "Gives the magnitude of `a`.", "6.5"),
    *_sign("neg", "Changes the sign of `a`.", "6.0"),
    *_extreme("min", "smallest"),
    *_extreme("max", "largest"),
    _entry(
        "rcp",
        "Divides 1 by `a`.",
        *_exact_or_fast(UNARY, "[ftz]"),
        Form("approx ftz f64", UNARY, "2.1/sm_20"),
    ),
    _entry("sqrt", "Gives the square root of `a`.", *_exact_or_fast(UNARY)),
    _entry(
        "rsqrt",
        "Approximates 1 over the square root of `a`.",
        Form("approx [ftz] f32|f64", UNARY, "1.4", ("ftz f64 @4.0/sm_20",)),
        Form("f32|f64", UNARY, _BEFORE_EXPLICIT_ROUNDING),
    ),
    _circular("sin", "sine"),
    _circular("cos", "cosine"),
    _approximate("lg2", "Approximates the base-2 logarithm of `a`."),
    _approximate("ex2", _EX2),
    _half(
        "ex2",
        _EX2,
        Form("approx f16|f16x2", UNARY, "7.0/sm_75"),
        Form("approx ftz bf16|bf16x2", UNARY, "7.8/sm_90"),
    ),
    _entry("tanh", _TANH, Form("approx f32", UNARY, "7.0/sm_75")),
    _half(
        "tanh",
        _TANH,
        Form("approx f16|f16x2", UNARY, "7.0/sm_75"),
        Form("approx bf16|bf16x2", UNARY, "7.8/sm_90"),
    ),
    _mixed_sum("add", "Adds `a` and `b` across floating-point formats."),
    _mixed_sum("sub", "Subtracts `b` from `a` across floating-point formats."),
    _mixed(
        "mul",
        "Multiplies `a` by `b` across floating-point formats.",
        *(Form(f"rz {types}", _THREE_TYPES, RUBIN) for types in _NARROWED),
        *(Form(types, _THREE_TYPES, RUBIN) for types in ("bf16x2 bf16x2 f16x2", "f16x2 f16x2 bf16x2")),
    ),
    _mixed(
        "fma",
        "Widens its inputs, multiplies `a` by `b` and adds `c`, rounding once.",
        Form(f"{ROUNDING} [sat] f32 f16|bf16", "=d:T, a:U, b:U, c:T", "8.6/sm_100"),
        Form(f"{ROUNDING} f32x2 f16x2|bf16x2 f32x2 f32x2", f"{_THREE_TYPES}, c:W", RUBIN),
    ),
    _quads("add", "Adds", _ANY_X4, "=d:T, a:U, b:T"),
    _quads("sub", "Subtracts", _ANY_X4, "=d:T, a:U, b:T"),
    _quads("mul", "Multiplies", f"{_ANY_X4} {_ANY_X4}", _THREE_TYPES),
    _quads("fma", "Multiplies and adds", f"{_ANY_X4} {_ANY_X4}", f"{_THREE_TYPES}, c:T"),
)
