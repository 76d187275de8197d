"""A file begins with `.version`, then `.target`, then perhaps `.address_size`, each with a value that exists.

A target that is unknown is only a warning if the `.version` is newer than the instruction table.
"""

from collections.abc import Iterator

from ptxsim import isa
from ptxsim.checker.diagnostics import Range
from ptxsim.checker.model.header import parse_version
from ptxsim.checker.model.module import ParsedModule, Span, Unit
from ptxsim.checker.rule import Complaints, Mistake, Repair, Review, Rule, write
from ptxsim.checker.rules.gates import needs, version_too_old
from ptxsim.checker.rules.grammar import is_nameless
from ptxsim.isa.directives import gate_of
from ptxsim.isa.targets import version_text
from ptxsim.suggest import closest

rule = Rule("bad-header", "error", __doc__, example=".version 8.0\n.target sm_81")

_ORDER = ("version", "target", "address_size")


@rule.on_module
def check_order(module: ParsedModule) -> Iterator[Mistake]:
    first = module.units[0]
    opening = [index for index, one in enumerate(first.statements[:64]) if one.shape.kind != "line_marker"]
    kinds = [first.statements[index].shape.kind for index in opening]
    shapes = (first.statements[index].shape for index in opening[:3])
    if "open" in kinds[:3] or any(shape.flaw and not is_nameless(shape) for shape in shapes):
        return
    if missing := [kind for kind in _ORDER[:2] if kind not in kinds]:
        yield _missing(module, missing)
        return
    expected = ["version", *["target"] * kinds.count("target"), *["address_size"] * ("address_size" in kinds)]
    for kind, wanted in zip(kinds, expected, strict=False):
        if kind != wanted:
            place = f"follow `.{_ORDER[_ORDER.index(wanted) - 1]}`" if wanted != "version" else "come first"
            yield rule.at(module.directives(wanted)[-1], f"`.{wanted}` must {place}")
            return
    for index in opening[len(expected) :]:
        if (kind := first.statements[index].shape.kind) in _ORDER:
            where = Span(first, index)
            yield rule.at(where, f"a file has only one `.{kind}`", Repair("Remove it", where, ""))


@rule.on_unit
def check_late(unit: Unit) -> Iterator[Mistake]:
    for index in unit.outline.tail if unit.number else ():
        if (kind := unit.statements[index].shape.kind) in _ORDER:
            yield rule.at(Span(unit, index), f"`.{kind}` belongs at the top of the file, once")


def _missing(module: ParsedModule, missing: list[str]) -> Mistake:
    target = module.header.target
    version = version_text(max((8, 0), target.version if target else (0, 0)))
    text = "\n".join({"version": f".version {version}", "target": ".target sm_75"}[kind] for kind in missing)
    names = " and ".join(f"`.{kind}`" for kind in missing)
    if missing == ["target"]:
        where = module.directives("version")[0]
        repair = Repair("Add `.target`", where._replace(first=len(where.content.tokens)), f"\n{text}")
        return rule.at(where, "`.target` must follow `.version`", repair)
    text += "\n.address_size 64" if len(missing) == 2 and not module.directives("address_size") else ""
    start = Range(1, 1, 1, 1)
    place = next((Span(unit, 0, 0, 1) for unit in module.units[:2] if unit.statements), start)
    return rule.at(place, f"the file must begin with {names}", Repair(f"Add {names}", start, f"{text}\n"))


@rule.on("version")
def check_version(review: Review) -> Complaints:
    version = parse_version(review.tokens[1])
    if version is None or (version not in isa.VERSIONS and version < isa.LATEST_VERSION):
        yield 1, f"there is no PTX version {review.tokens[1]}"


@rule.on("target")
def check_target(review: Review) -> Complaints:
    version = review.header.version
    is_known = False
    for token in review.shape.slots:
        name, where = review.tokens[token], review.span(token)
        target = isa.target(name)
        needed = target.version if target else isa.TARGET_OPTIONS.get(name)
        is_known |= name not in isa.TARGET_OPTIONS
        if needed is None:
            guess = closest(name, [*isa.TARGETS, *isa.TARGET_OPTIONS])
            repairs = [write(where, guess)] if guess else []
            is_newer = review.header.is_newer_than_table and name.startswith("sm_")
            yield rule.at(
                where, f"unknown target `{name}`", *repairs, severity="warning" if is_newer else None
            )
        elif version and version < needed:
            have = version_text(version)
            message = f"`{name}` needs PTX {version_text(needed)}, but the file's version is {have}"
            yield version_too_old.at(where, message, cause=needed)
    tokens, header = review.tokens, review.header
    if "map_f64_to_f32" in tokens and header.target and header.target.number >= 13:
        yield tokens.index("map_f64_to_f32"), "`map_f64_to_f32` is for targets before sm_13"
    if "texmode_independent" in tokens and "texmode_unified" in header.options:
        yield tokens.index("texmode_independent"), "a file has only one texture mode"
    if not is_known and review.header.target is None:
        yield review.tree, "`.target` must name an architecture, such as `sm_80`"


@rule.on("address_size")
def check_address_size(review: Review) -> Iterator[Mistake]:
    yield from needs(review, 0, gate_of(".address_size"))
    if review.tokens[1] not in ("32", "64"):
        yield rule.respell(review.span(1), "`.address_size` is 32 or 64", "64")
