"""Runs a whole program with nobody debugging."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from ptxsim.cuda.runtime import Runtime
from ptxsim.engine.running.launches import KernelLaunch
from ptxsim.engine.running.machine import Machine
from ptxsim.engine.running.observer import Observer
from ptxsim.engine.state.memory import HostWrite
from ptxsim.engine.state.records import Event
from ptxsim.report import Fault, Finding


@dataclass
class Run:
    """Its counts and findings grow as the program runs."""

    runtime: Runtime
    new_observers: Callable[[], list[Observer]]
    on_problem: Callable[[Finding], object]  # once for each place; a fault's finding too
    launches: int = 0
    instructions: int = 0
    fault: Finding | None = None  # the first
    stop_reason: str = ""  # set it, as from a signal handler, to end the running kernel with a fault
    _by_place: dict[object, Finding] = field(default_factory=dict)

    @property
    def findings(self) -> list[Finding]:
        return list(self._by_place.values())

    def finish(self) -> None:
        for action in self.runtime.actions():
            if isinstance(action, HostWrite):
                action.apply()
            elif action:
                self._launch(action)
            else:
                self.stop_reason = ""

    def _launch(self, launch: KernelLaunch) -> None:
        fault = None
        with Machine(launch, self.new_observers()) as machine:
            try:
                self._run(machine)
                report = machine.report
            except Fault as raised:
                fault, report = raised, raised.report
        self.launches += 1
        self.instructions += report.instructions
        for finding in report.findings:
            self._note(finding)
        if fault:
            self.fault = self.fault or fault.finding
            self.on_problem(fault.finding)
        self.runtime.launch_ended(machine, fault)

    def _run(self, machine: Machine) -> None:
        while machine.run() != Event.DONE:
            for write in self.runtime.poll():
                write.apply()
                for observer in machine.observers:
                    observer.host_wrote(write, machine.running)
            if reason := self.stop_reason:
                self.stop_reason = ""
                raise machine.stopped(reason)
            if self.runtime.is_abandoned:
                name = machine.kernel.function.name
                self.runtime.simulator.tell(
                    f"the program ended while `{name}` ran, so the rest went unchecked"
                )
                return

    def _note(self, finding: Finding) -> None:
        place = finding.kind, finding.source or (finding.kernel, finding.line), finding.calls
        if known := self._by_place.get(place):
            self._by_place[place] = replace(known, count=known.count + finding.count)
        else:
            self._by_place[place] = finding
            self.on_problem(finding)
