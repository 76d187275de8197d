"""Carrying out a sequence of writes and launches, with nobody debugging."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from ptxsim.engine.kernel import Kernel
from ptxsim.engine.machine import SLICE, Machine
from ptxsim.engine.memory import HostWrite
from ptxsim.engine.observers import Observer
from ptxsim.engine.shape import Shape
from ptxsim.engine.state import Event
from ptxsim.report import Fault, Finding, Report


class KernelLaunch(NamedTuple):
    kernel: Kernel
    shape: Shape


Action = HostWrite | KernelLaunch
# Called after each `interval` of instructions. It may raise `machine.stopped(reason)`.
Monitor = Callable[[Machine], None]


def merged(earlier: list[Finding], later: list[Finding]) -> list[Finding]:
    """A kernel that is launched again has its findings counted, and not listed again."""
    by_place = {(finding.kind, finding.line): finding for finding in earlier}
    for finding in later:
        known = by_place.get(place := (finding.kind, finding.line))
        by_place[place] = replace(known, count=known.count + finding.count) if known else finding
    return list(by_place.values())


def joined(earlier: Report, later: Report) -> Report:
    findings = merged(earlier.findings, later.findings)
    return Report(earlier.instructions + later.instructions, earlier.output + later.output, findings)


def execute(
    actions: Iterable[Action],
    observers: Sequence[Observer],
    max_instructions: int | None = None,
    monitor: Monitor | None = None,
    interval: int = SLICE,
) -> Report:
    """One report for all the launches. So is that of a `Fault`."""
    report = Report()
    for action in actions:
        if isinstance(action, HostWrite):
            action.apply()
            continue
        with Machine(
            action.kernel, action.shape, observers, max_instructions, report.instructions
        ) as machine:
            try:
                _finish(machine, monitor, interval)
            except Fault as fault:
                fault.report = joined(report, fault.report)
                raise
            except KeyboardInterrupt as interrupt:
                where = machine.stopped("")
                interrupt.add_note(
                    f"The launch was at line {where.line}, block {where.block}, thread {where.thread}."
                )
                raise
            report = joined(report, machine.report)
    return report


def _finish(machine: Machine, monitor: Monitor | None, interval: int) -> None:
    while True:
        if monitor:
            monitor(machine)
        if machine.run(interval) == Event.DONE:
            return
