"""Which values differ between the threads of a block: those that surely do, and those that may."""

from collections.abc import Sequence
from enum import Enum, auto
from functools import cached_property

from ptxsim.checker.flow.graph import Flow
from ptxsim.checker.flow.tracking import Tracker
from ptxsim.checker.model.forms import StatementForm

_THREAD_INDICES = ("%tid", "%laneid", "%warpid")
# What these make of the thread index still differs between threads. A load, a shuffle or a `min` may not.
_PASSES_ON = frozenset(
    {"mov", "cvt", "add", "sub", "mul", "mad", "shl", "shr", "and", "or", "xor", "not", "rem", "setp"}
)


class Dependence(Enum):
    INDEX = auto()  # the thread index itself
    COMPARISON = auto()  # of the index itself with something else
    OTHER = auto()


class ThreadDependence(Tracker[Dependence]):
    def __init__(self, flow: Flow) -> None:
        super().__init__(flow)
        self.guarded: list[int] = []  # instructions whose guard depends on the thread index
        self._compared: dict[str, list[str]] = {}  # by predicate, what the index was last compared with
        self._bounds: dict[int, list[str]] = {}  # the same, by guarded instruction

    def visit(self, index: int, form: StatementForm, keys: Sequence[str]) -> Dependence | None:
        if form.is_guarded and keys[0] in self.facts:
            self.guarded.append(index)
            if self.facts[keys[0]] is Dependence.COMPARISON:
                self._bounds[index] = self._compared[keys[0]]
        if form.name not in _PASSES_ON:
            return None
        reads = form.pick_reads(keys)
        sources = [self.facts[key] for key in reads if key in self.facts]
        sources += [Dependence.INDEX] * reads_thread_index(form)
        if sources == [Dependence.INDEX] and form.name in ("mov", "cvt"):
            return Dependence.INDEX
        if sources == [Dependence.INDEX] and form.name == "setp":
            others = [key for key in reads if key not in self.facts]
            self._compared.update(dict.fromkeys(form.pick_writes(keys), others))
            return Dependence.COMPARISON
        if sources == [Dependence.COMPARISON] and form.name == "not" and not form.is_guarded:
            self._compared.update(dict.fromkeys(form.pick_writes(keys), self._compared[reads[-1]]))
            return Dependence.COMPARISON
        return Dependence.OTHER if sources else None

    def compares_index(self, index: int) -> bool:
        """Whether this instruction's guard compares the thread index with what is the same in all threads."""
        return index in self._bounds and self._tainted.isdisjoint(self._bounds[index])

    def may_diverge(self, index: int) -> bool:
        return not self._tainted.isdisjoint(self.flow.forms[index].pick_reads(self.flow.keys[index]))

    @cached_property
    def _tainted(self) -> set[str]:
        """The registers that the thread index may reach, along any path or through a thread's own memory."""
        flow, tainted = self.flow, set[str]()
        pending = flow.where(lambda form: reads_thread_index(form) or _may_be_private(form))
        while pending:
            index = pending.pop()
            for key in flow.forms[index].pick_writes(flow.keys[index]):
                if key not in tainted:
                    tainted.add(key)
                    pending += flow.readers.get(key, ())
        return tainted


def reads_thread_index(form: StatementForm) -> bool:
    return "special" in form.categories and any(kind.type in _THREAD_INDICES for kind in form.kinds)


def _may_be_private(form: StatementForm) -> bool:
    """A debug build keeps its variables on the stack, behind generic addresses."""
    has_common_space = any(word.startswith(("global", "shared", "const")) for word in form.modifiers)
    is_common = has_common_space or any(kind.role == "kernel parameter" for kind in form.kinds)
    return form.effects.calls or form.effects.is_atomic or (bool(form.effects.loads) and not is_common)
