"""Arithmetic on the bytes and halves of 32-bit registers."""

from ptxsim.isa.notation import Entry, Form

_WORD = "u32|s32"
_THREE = f"{_WORD} {_WORD} {_WORD}"
_COMPARE = f"{_WORD} {_WORD} eq|ne|lt|le|gt|ge"
_OPERATIONS = {
    "vadd": "Adds",
    "vsub": "Subtracts",
    "vavrg": "Averages",
    "vabsdiff": "Takes the distance between",
    "vmin": "Takes the smaller of",
    "vmax": "Takes the larger of",
}


def _scalar(name: str, section: str, summary: str, modifiers: str, slots: str = "T U V") -> Entry:
    d, a, b = slots.split()
    inputs = f"a:{a} part, b:{b} part"
    return Entry(
        name,
        f"scalar-video-instructions-{section}",
        f"{summary}[`c`:  The result is then [add|min|max: combined with / merged into] `c`.]",
        Form(modifiers, f"=d:{d}, {inputs}", "2.0/sm_20"),
        Form(f"{modifiers} add|min|max", f"=d:{d}, {inputs}, c:{d}", "2.0/sm_20"),
        Form(modifiers, f"=d:{d}  part, {inputs}, c:{d}", "2.0/sm_20"),
    )


def _simd(name: str, section: str, verb: str, modifiers: str, slots: str = "T U V") -> Entry:
    d, a, b = slots.split()
    parts, mask = ("halves", "half_mask") if name.endswith("2") else ("bytes", "byte_mask")
    return Entry(
        name,
        f"simd-video-instructions-{section}",
        f"{verb} the {parts} of `a` and `b`, pair by pair, "
        "and [add: adds the results to / merges the results into] `c`.",
        Form(modifiers, f"=d:{d} {mask}, a:{a} reg {parts}, b:{b} reg {parts}, c:{d} reg", "3.0/sm_30"),
    )


ENTRIES = (
    *(
        _scalar(
            name,
            "vadd-vsub-vabsdiff-vmin-vmax",
            f"{verb} the chosen parts of `a` and `b`.",
            f"{_THREE} [sat]",
        )
        for name, verb in _OPERATIONS.items()
        if name != "vavrg"
    ),
    *(
        _scalar(
            name, "vshl-vshr", f"Shifts a part of `a` {way} by `b`.", f"{_WORD} {_WORD} u32 [sat] clamp|wrap"
        )
        for name, way in (("vshl", "left"), ("vshr", "right"))
    ),
    _scalar("vset", "vset", "Compares the chosen parts of `a` and `b`, giving 1 or 0.", _COMPARE, "u32 T U"),
    Entry(
        "vmad",
        "scalar-video-instructions-vmad",
        "Multiplies the chosen parts of `a` and `b`, and adds `c`.",
        Form(f"{_THREE} [sat] [shr7|shr15]", "=d:T, a:U part minus, b:V part minus, c:T minus", "2.0/sm_20"),
        Form(f"{_THREE} po [sat] [shr7|shr15]", "=d:T, a:U part, b:V part, c:T", "2.0/sm_20"),
    ),
    *(
        _simd(
            f"{name}{count}",
            "-".join(f"{other}{count}" for other in _OPERATIONS),
            verb,
            f"{_THREE} [sat|add]",
        )
        for count in (2, 4)
        for name, verb in _OPERATIONS.items()
    ),
    *(_simd(name, name, "Compares", f"{_COMPARE} [add]", "u32 T U") for name in ("vset2", "vset4")),
)
