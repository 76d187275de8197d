"""A register is read, and no write can have come before that read on any path.

Compilers pass undefined values around on purpose: as padding, and on paths that never look at them. So it is
no use of a value to pack or select it, to pass it to or from a call, or to store it as one byte, as part of a
vector or in `.local`. A copy or a shuffle counts only if its result is used.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import reduce
from itertools import chain
from operator import or_
from typing import cast

from ptxsim.analysis.flow import Flow
from ptxsim.analysis.rule import Finding, Rule, shorten
from ptxsim.analysis.unit import SLICE

rule = Rule("uninitialized-register", "warning", __doc__, example="add.u32 %r2, %r1, %r5;")

_CARRIERS = ("mov", "selp", "prmt", "bfi", "call")
_MAX_COPIES = _MAX_READERS = 4  # followed from one read
_MAX_BLOCKS = 20_000  # past this, any write that is earlier in the block order is taken to reach


@rule.on_flow
def check(flow: Flow) -> Iterator[Finding | None]:
    # First with one writer for each register, which settles nearly every read.
    writer = dict.fromkeys(flow.register_parameters, 0)
    before = _blocks_before(flow)
    doubtful: list[tuple[int, int, str]] = []
    pause = SLICE
    for block in flow.order:
        earlier = before[block]
        for index, form, keys in flow.steps(block):
            for key in form.pick_reads(keys):
                last = writer.get(key)
                if last != block and (last is None or not earlier >> last & 1):
                    doubtful.append((block, index, key))
            for key in form.pick_writes(keys):
                writer[key] = block
            if not (pause := pause - 1):
                pause = SLICE
                yield None
    if doubtful:
        yield from _settle(flow, before, doubtful)


def _settle(flow: Flow, before: list[int], doubtful: list[tuple[int, int, str]]) -> Iterator[Finding]:
    writers = {_plain(key): 0 for _, _, key in doubtful}
    for block in flow.order:
        for _, form, keys in flow.steps(block):
            for key in form.pick_writes(keys):
                if key in writers or (key := _plain(key)) in writers:
                    writers[key] |= 1 << block
    for block, index, key in sorted(doubtful):
        found = writers[_plain(key)]
        if found & before[block] or key in flow.register_parameters:
            continue
        position = next(at for at in flow.forms[index].reads if flow.keys[index][at] == key)
        name = flow.unit.statements[index].words[position]
        symbol = flow.unit.lookup(name, index)
        is_local = symbol is not None and symbol.unit is flow.unit and symbol not in flow.unit.outline.exports
        if is_local and _is_use(flow, index, position, 0):
            reason = "is read before anything writes it" if found else "is read, but never written"
            yield rule.at(
                flow.word_span(index, position), f"`{shorten(name)}` {reason}", cause=(flow.unit, key)
            )


def _is_use(flow: Flow, index: int, position: int, copies: int) -> bool:
    form, keys = flow.forms[index], flow.keys[index]
    assert form.operands
    terms = form.operands.terms
    if form.is_guarded and position == 0:
        return True
    if form.name == "st":
        is_stored = any(
            part.name is not None and form.position[part.name] == position for part in terms[1].walk()
        )
        is_padding = len(terms[1].items) > 1 or form.operands.decoded.types[0] in ("b8", "u8", "s8")
        return not is_stored or not (
            is_padding or "%SP" in keys or any(word.startswith(("param", "local")) for word in form.modifiers)
        )
    is_shuffled = (
        form.name == "shfl" and terms[1].name is not None and form.position[terms[1].name] == position
    )
    if is_shuffled or (form.name in ("mov", "cvt") and not terms[1].items):
        targets = [
            key for key in form.pick_writes(keys) if flow.write_counts[key] == 1 and copies < _MAX_COPIES
        ]
        return any(
            _is_use(flow, *reader, copies + 1)
            for key in targets
            for reader in _readers(flow).get(key, ())[:_MAX_READERS]
        )
    return form.name not in _CARRIERS or (
        form.name == "selp" and position == form.reads[-1] and form.kinds[position].type == "pred"
    )


def _readers(flow: Flow) -> dict[str, list[tuple[int, int]]]:
    if "readers" not in flow.results:
        readers = flow.results["readers"] = defaultdict(list)
        for index, form, keys in chain.from_iterable(map(flow.steps, flow.order)):
            for position in form.reads:
                readers[keys[position]].append((index, position))
    return cast(dict[str, list[tuple[int, int]]], flow.results["readers"])


def _plain(key: str) -> str:
    """`%r01` is `%r1`."""
    stem = key.rstrip("0123456789")
    return stem + (key[len(stem) :].lstrip("0") or "0") if key[len(stem) : len(stem) + 1] == "0" else key


def _blocks_before(flow: Flow) -> list[int]:
    """For each block, a bit for each block from which it can be reached."""
    if len(flow.starts) > _MAX_BLOCKS:
        return [-1] * len(flow.starts)
    before = [0] * len(flow.starts)
    is_settled = len(flow.starts) == 1
    while not is_settled:
        is_settled = True
        for block in flow.order:
            bits = reduce(or_, [before[one] | 1 << one for one in flow.predecessors[block]], 0)
            is_settled &= bits == before[block]
            before[block] = bits
    return before
