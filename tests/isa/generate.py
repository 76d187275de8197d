"""Random instructions from the table, and the slips that people make in them."""

import re
from functools import cache

from ptxsim import isa
from ptxsim.isa import table
from ptxsim.isa.notation import parse_groups
from ptxsim.isa.targets import is_open
from ptxsim.isa.types import BITS, FLOATS, INTEGERS
from tests.isa.oracle import Module

# Every second texture form names a sampler, which only a file with `texmode_independent` can.
FORMS = [
    (entry, form)
    for entries in table.ENTRIES.values()
    for entry in entries
    for form in entry.forms[:: 2 if entry.name in ("tex", "tld4") else 1]
]
WORDS = sorted({word for name in table.ENTRIES for word in table.vocabulary(name)})
TYPES = sorted(isa.REGISTER_TYPES)
_OPERAND = re.compile(r"(?:\[[^]]*\]|\{[^}]*\}|\([^)]*\)|[^,])+")
_LEAF = re.compile(r"(?<![\w.])[-%$\w][\w.$]*")
_NAMED = {
    "label": "done",
    "branches": "choices",
    "callee": "helper",
    "callees": "prototype",
    "list": "()",
    "discarded": "_",
}
_SELECTORS = {"part": ".b1", "halves": ".h01", "bytes": ".b7123", "half_mask": ".h1", "byte_mask": ".b20"}
_HANDLES = {"texref": "a_texture", "surfref": "a_surface"}
CONSTANTS = ("0", "1", "2", "7", "16", "32", "-1", "300", "1.5", "0f3F800000", "0d3FF0000000000000")


def register_types(version, target):
    gates = {"b128": "8.3/sm_70", "f16x2": "4.2/sm_53", "f64": "sm_13"}
    return [name for name in TYPES if is_open(gates.get(name, "1.0"), version, target)]


def kernel(version, target, statements):
    """A module whose kernel tries each statement, with a register `%T` of every type T."""
    lines = [
        ".version {}.{}".format(*version),
        f".target {target.name}",
        ".address_size 64" * (version >= (2, 3)),
        ".global .u32 in_global[8];",
        ".const .u32 in_const[8];",
        ".global .texref a_texture; .global .surfref a_surface;"
        if version >= (1, 5)
        else ".tex .u64 a_texture;",
        ".func helper { ret; }",
        ".entry trials(.param .u64 in_param) {",
        ".shared .u32 in_shared[8]; .local .u32 in_local[8];",
        *(f".reg .{name} %{name};" for name in register_types(version, target)),
        "done:",
        "choices: .branchtargets done;" * is_open("6.0/sm_30", version, target),
        "prototype: .callprototype _ ();" * is_open("2.1/sm_20", version, target),
    ]
    trials = dict(enumerate(statements, start=len(lines)))
    return Module((*lines, *[""] * len(trials), "exit;", "}"), target, trials)


def mnemonic(random, entry, form):
    """A spelling of the form, which may break one of its rules."""
    eagerness = random.choice((0.15, 0.3, 0.6))
    groups = [
        group
        for group in parse_groups(form.modifiers)
        if not group.is_optional or random.random() < eagerness
    ]
    return ".".join((entry.name, *(random.choice(list(group.gates)) for group in groups)))


def _register(random, type_name):
    if type_name in BITS | INTEGERS | FLOATS | {"pred"} and random.random() < 0.5:
        return f"%{type_name}"
    return "%pred" if type_name == "pred" else f"%b{isa.TYPE_BITS[type_name]}"


def _allowed_value(random, values):
    span, _, step = random.choice(values.split("|")).partition("/")
    low, _, high = span.partition("..")
    return str(random.randrange(int(low), min(int(high or low), int(low) + 600) + 1, int(step or 1)))


def operand_text(random, operand):
    traits = operand.traits
    if named := next((_NAMED[trait] for trait in traits if trait in _NAMED), None):
        return named

    if operand.space:
        # ptxas trips over its own expansion of `tensormap.query` with a 32-bit address.
        may_be_narrow = operand.space.startswith("shared") and operand.name != "map"
        is_narrow = operand.space in ("tmem", "fabric") or (may_be_narrow and random.random() < 0.5)
        base = "%b32" if is_narrow else _HANDLES.get(operand.space, "%b64")
        return f"[{', '.join((base, *(operand_text(random, item) for item in operand.extra)))}]"

    if "imm" in traits or (
        operand.values and not operand.length and "reg" not in traits and random.random() < 0.5
    ):
        return _allowed_value(random, operand.values or "0..3")
    text = "%b32" if "indexed" in traits else _register(random, operand.type)
    if operand.length:
        text = f"{{{', '.join([text] * operand.length)}}}"
    if random.random() < 0.5:
        text += next((_SELECTORS[trait] for trait in traits if trait in _SELECTORS), "")
    return f"{text}|%pred" if "paired" in traits or ("pair" in traits and random.random() < 0.3) else text


def instruction(random, entry, form):
    """A statement that the table holds valid somewhere, with what it requires."""
    for _ in range(1000):
        decoded = (
            isa.decode(text)
            if table.exact_fits(*table.split(text := mnemonic(random, entry, form)))
            else None
        )
        if decoded and (
            variants := [
                variant for variant in decoded.variants if variant.form is form and variant.is_advised
            ]
        ):
            variant = random.choice(variants)
            operands = ", ".join(operand_text(random, operand) for operand in variant.operands)
            gates = [need.gate for need in variant.requirements] + [
                operand.gate for operand in variant.operands
            ]
            return f"{text} {operands};", tuple(filter(None, gates))
    raise AssertionError(f"no spelling of {entry.name} {form.modifiers} keeps its rules")


@cache
def homes(gates, platforms):
    return [platform for platform in platforms if all(is_open(gate, *platform) for gate in gates)]


def _slip_word(random, text):
    name, words = table.split(text)
    words = list(words)
    own = table.vocabulary(name) or WORDS
    types = [at for at, word in enumerate(words) if word in isa.TYPE_BITS]
    at = random.randrange(len(words)) if words else 0
    kind = random.choice(("type", "type", "swap", "drop", "add", "add", "foreign", "move", "misspell"))
    if kind == "type" and types:
        words[random.choice(types)] = random.choice(random.choice((TYPES, sorted(isa.TYPE_BITS))))
    elif kind == "swap" and words:
        words[at] = random.choice(own)
    elif kind == "drop" and words:
        del words[at]
    elif kind == "move" and words:
        words.insert(random.randrange(len(words)), words.pop(at))
    elif kind == "misspell":
        cut = random.randrange(1, len(text))
        return text[:cut] + text[cut + 1 :] if text[cut].isalpha() and text[cut - 1] != "." else text + "x"
    else:
        words.insert(random.randint(0, len(words)), random.choice(WORDS if kind == "foreign" else own))
    return ".".join((name, *words))


def _slip_operand(random, operands, registers, names):
    at = random.randrange(len(operands)) if operands else 0
    kind = random.choice(
        ("register",) * 5 + ("constant",) * 2 + ("name", "drop", "add", "swap", "shape", "pair")
    )
    if kind == "add" or not operands:
        operands.insert(random.randint(0, len(operands)), random.choice(registers))
    elif kind == "drop":
        del operands[at]
    elif kind == "swap":
        operands.insert(random.randrange(len(operands)), operands.pop(at))
    elif kind == "pair":
        operands[0] = (
            operands[0].partition("|")[0]
            if "|" in operands[0]
            else f"{operands[0]}|{random.choice(registers)}"
        )
    elif kind == "shape":
        text, inner = operands[at], operands[at].strip("[]{}")
        shapes = (
            [inner, f"{{{inner}, {inner.split(',')[0]}}}"] if text != inner else [f"[{text}]", f"{{{text}}}"]
        )
        operands[at] = random.choice(
            [*shapes, *([f"!{text}", f"-{text}", f"{text}+4"] if text == inner else [])]
        )
    elif leaves := list(_LEAF.finditer(operands[at])):
        old = random.choice(leaves)
        new = random.choice({"register": registers, "constant": CONSTANTS, "name": names}[kind])
        if random.random() < 0.5:
            operands[at] = operands[at][: old.start()] + new + operands[at][old.end() :]
        else:
            operands[at] = _LEAF.sub(lambda leaf: new if leaf[0] == old[0] else leaf[0], operands[at])


def slip(random, statement, registers, names):
    """The statement with one slip of type, modifier or operand. The result may well be valid."""
    guard, text, rest = re.fullmatch(r"\s*(@\S+\s+)?([^\s;]+)\s*(.*);\s*", statement).groups("")
    operands = [operand.strip() for operand in _OPERAND.findall(rest)]
    if random.random() < 0.5:
        text = _slip_word(random, text)
    else:
        _slip_operand(random, operands, registers, names)
    return f"{guard}{text} {', '.join(operands)};"
