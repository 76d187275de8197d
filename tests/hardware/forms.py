"""Every per-thread form that the instruction table allows on the recorded target, each as a trial.

A trial is a line of PTX whose registers describe themselves: `%in1_f32` is the second input, an f32, and
`%out0_s16_in32` is the first result, an s16 in a 32-bit register.
"""

import zlib
from functools import cache
from itertools import count, product

from ptxsim import isa
from ptxsim.isa.families import FAMILIES
from ptxsim.isa.notation import parse_groups
from ptxsim.isa.table import ENTRIES, exact_fits

VERSION, TARGET = (9, 0), "sm_90a"
_FAMILIES = ("Integer arithmetic", "Floating-point arithmetic", "Comparison and logic", "Conversion", "Video")
_COLLECTIVES = ("shfl", "vote", "match", "redux", "elect", "activemask")
_WITH_CONSTANTS = ("mul", "mad", "div", "rem", "shl", "shr", "shf", "bfe", "bfi", "prmt", "szext", "bmsk")
# Words that leave one thread's result alone. Each form gets one spelling of them, not all.
_INCIDENTAL = ("relaxed", "cta", "L2::cache_hint")
_SELECTORS = {
    "part": ("", ".b0", ".b1", ".b2", ".b3", ".h0", ".h1"),
    "halves": ("", ".h01", ".h23", ".h30", ".h22"),
    "bytes": ("", ".b0123", ".b7351", ".b6604", ".b2222"),
    "half_mask": ("", "", ".h0", ".h1", ".h10"),
    "byte_mask": ("", "", ".b0", ".b31", ".b210", ".b3210"),
}


def _pick(choices, *seed):
    return choices[zlib.crc32(repr(seed).encode()) % len(choices)]


def spellings(entry, form):
    """The decoded mnemonics of one form."""
    groups = parse_groups(form.modifiers)
    options = [(*group.gates, *[""] * group.is_optional) for group in groups]
    is_incidental = [
        entry.name in ("atom", "red") and any(word in group.gates for word in _INCIDENTAL) for group in groups
    ]
    for words in product(
        *(("",) if skip else choices for choices, skip in zip(options, is_incidental, strict=True))
    ):
        varied = [
            _pick(choices, words, at) if is_incidental[at] else words[at]
            for at, choices in enumerate(options)
        ]
        for spelt in (tuple(filter(None, attempt)) for attempt in (varied, words)):
            if any(fit.form is form for fit in exact_fits(entry.name, spelt)):
                yield isa.decode(".".join((entry.name, *spelt)))
                break


def _is_slip_of_ptxas(decoded, operands):
    """The table follows what the newest ptxas lets through, some of which has no meaning."""
    is_bare_test = decoded.name == "testp" and not decoded.modifiers
    is_directed_half = decoded.name == "fma" and "bf16" in decoded.types[0] and "rn" not in decoded.modifiers
    return is_bare_test or is_directed_half or "e2m1p4x4" in decoded.types or operands[-1].name == "unused"


def variants(entries):
    """Each mnemonic with each list of operands that it takes on the recorded target."""
    for entry in entries:
        for form in entry.forms:
            for decoded in spellings(entry, form):
                for variant in decoded.variants:
                    is_too_new = isa.unmet(variant.requirements, VERSION, isa.target(TARGET))
                    if variant.form is form and not (
                        is_too_new or _is_slip_of_ptxas(decoded, variant.operands)
                    ):
                        yield decoded, variant.operands


class _Registers:
    def __init__(self):
        self._numbers = {"in": count(), "out": count()}

    def new(self, role, type, *, wider=False):
        if type == "b128":
            raise ValueError("a 128-bit value is made of two registers")
        width = "_in32" if wider and isa.TYPE_BITS[type] < 32 else ""
        return f"%{role}{next(self._numbers[role])}_{type}{width}"


def _operand(decoded, operand, registers, seed):
    traits, type = operand.traits, operand.type
    if operand.name == "membermask":
        return "-1" if decoded.name == "shfl" else _pick(("-1", "%half_warp"), seed)
    if "imm" in traits:
        return str(_pick(range(256), seed))
    is_wider = "wider" in traits and type[0] in "us" and (type[1:] == "8" or _pick((True, False), seed))
    text = registers.new("out" if operand.writes else "in", type, wider=is_wider)
    text += "".join(_pick(_SELECTORS[trait], seed) for trait in sorted(traits & _SELECTORS.keys()))
    if traits & {"pair", "paired"}:
        text += f"|{registers.new('out', 'pred')}"
    return f"!{text}" if type == "pred" and operand.reads and _pick((True, False, False), seed) else text


def _computation(decoded, operands, attempt=0):
    registers = _Registers()
    texts = [
        _operand(decoded, operand, registers, (decoded.text, len(operands), at, attempt))
        for at, operand in enumerate(operands)
    ]
    if decoded.name == "vmad" and "po" not in decoded.modifiers:
        negated = _pick((0, 1, 2, 3), decoded.text, attempt)
        texts = [f"-{text}" if at and at == negated else text for at, text in enumerate(texts)]
    if "part" in operands[0].traits and "." not in texts[0]:
        texts[0] += ".h1"
    return registers, texts


def _statement(decoded, texts):
    return f"{decoded.text} {', '.join(texts)};"


def _computations(decoded, operands):
    registers, texts = _computation(decoded, operands)
    statement = _statement(decoded, texts)
    if "cc" in decoded.modifiers:
        statement += f" addc.u32 {registers.new('out', 'u32')}, 0, 0;"
    if decoded.name in ("addc", "subc", "madc"):
        first = f"{registers.new('out', 'u32')}, {registers.new('in', 'u32')}, 0x80000000;"
        yield from (f"{name}.cc.u32 {first} {statement}" for name in ("add", "sub"))
        return
    if decoded.name == "fns":  # random words are nearly all out of its range
        statement = f"and.b32 {texts[2]}, {texts[2]}, 31; rem.s32 {texts[3]}, {texts[3]}, 34; {statement}"
    yield statement
    if decoded.name in ("lop3", "vmad", "vote", "match", "redux", "elect"):
        yield from (_statement(decoded, _computation(decoded, operands, more)[1]) for more in range(1, 4))
    elif decoded.name in _WITH_CONSTANTS and decoded.types[0][0] in "bus" and decoded.types[0][1] != "f":
        choices = (0x5410, 0xB9F2) if decoded.name == "prmt" else (3, 16, 40)
        yield from (_statement(decoded, [*texts[:-1], str(constant)]) for constant in choices)


def _cells(modifiers):
    """The registers that hold each thread's own 32 bytes in the space that the modifiers name."""
    space = next(
        (word.partition("::")[0] for word in modifiers if word.startswith(("global", "shared", "local"))), ""
    )
    if space:
        return [(f".{space}", f"%{space}")]
    is_global_only = any(word in modifiers for word in ("v2", "v4", "v8", "L2::cache_hint"))
    return [("", "%generic_global"), ("", "%generic_shared")][: 1 if is_global_only else 2]


def _braced(names):
    return names[0] if len(names) == 1 else f"{{{', '.join(names)}}}"


def _atomics(decoded, operands):
    (type,) = decoded.types
    length = max(operand.length for operand in operands) or 1
    piece, pieces = ("b64", 2) if type == "b128" else (type, length)
    bits = isa.TYPE_BITS[piece]
    for space, cell in _cells(decoded.modifiers):
        registers, before, after, texts = _Registers(), [], [], []
        places = [f"[{cell}+{at * bits // 8}]" for at in range(pieces)]
        before += (f"st{space}.b{bits} {place}, {registers.new('in', piece)};" for place in places)
        for at, operand in enumerate(operands):
            if operand.space or operand.name == "policy":
                texts.append(f"[{cell}]" if operand.space else "%policy")
                continue
            value = _braced([registers.new("out" if operand.writes else "in", piece) for _ in places])
            if type == "b128":
                if operand.writes:
                    after.append(f"mov.b128 {value}, %quad{at};")
                else:
                    before.append(f"mov.b128 %quad{at}, {value};")
            texts.append(f"%quad{at}" if type == "b128" else value)
        after += (f"ld{space}.b{bits} {registers.new('out', piece)}, {place};" for place in places)
        yield " ".join([*before, _statement(decoded, texts), *after])


def _transfers():
    types = [f"{kind}{bits}" for kind in "bus" for bits in (8, 16, 32, 64)] + ["f32", "f64"]
    for type, length, space in product(types, (1, 2, 4), ("global", "shared", "local", "")):
        if length * isa.TYPE_BITS[type] <= 128:
            for prefix, cell in _cells([space]):
                registers, suffix = _Registers(), f"{prefix}{f'.v{length}' * (length > 1)}.{type}"
                stored, loaded = (
                    _braced([registers.new(role, type, wider=True) for _ in range(length)])
                    for role in ("in", "out")
                )
                yield f"st{suffix} [{cell}], {stored}; ld{suffix} {loaded}, [{cell}];"
    for whole, part in ((16, 8), (32, 8), (32, 16), (64, 16), (64, 32)):
        parts = [f"{at}_b{part}" for at in range(whole // part)]
        yield f"mov.b{whole} %out0_b{whole}, {_braced([f'%in{name}' for name in parts])};"
        yield f"mov.b{whole} {_braced([f'%out{name}' for name in parts])}, %in0_b{whole};"


@cache
def all_trials():
    entries = [entry for family in _FAMILIES for entry in FAMILIES[family]]
    entries += (entry for name in ("prmt", *_COLLECTIVES) for entry in ENTRIES[name])
    trials = [trial for found in variants(entries) for trial in _computations(*found)]
    trials += (trial for found in variants(ENTRIES["atom"] + ENTRIES["red"]) for trial in _atomics(*found))
    return list(dict.fromkeys([*trials, *_transfers()]))
