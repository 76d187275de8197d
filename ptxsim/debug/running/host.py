"""A whole program under the debugger. Its calls wait while the debugger does not ask for actions."""

import re
import signal
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import cached_property

from ptxsim.cuda.executables import runnable
from ptxsim.cuda.host.child import Command
from ptxsim.cuda.runtime import Runtime
from ptxsim.cuda.state.buffers import Buffer
from ptxsim.debug.running.invocation import Invocation
from ptxsim.debug.running.output import Output, Say
from ptxsim.engine.codegen.hooks import Mode
from ptxsim.engine.running.launches import KernelLaunch
from ptxsim.engine.running.observer import Observer
from ptxsim.engine.state.memory import Allocation
from ptxsim.launch.running import Action
from ptxsim.report import Finding, SourceLine

_KILLED = 128  # plus the signal, as a shell reports it


class BufferNames(Mapping[str, Allocation]):
    """The live buffers of the process that launched last. Finding names is slow, so it waits for a reader."""

    def __init__(self) -> None:
        self._buffers: Mapping[int, Buffer] = {}

    def refresh(self, buffers: Mapping[int, Buffer] | None = None) -> None:
        self._buffers = self._buffers if buffers is None else buffers
        vars(self).pop("_named", None)

    @cached_property
    def _named(self) -> dict[str, Allocation]:
        named: dict[str, Allocation] = {}
        for buffer in self._buffers.values():
            name = re.sub(r"\W+", "_", buffer.name.partition("@")[0]).rstrip("_")
            named[f"{name}_{buffer.number}" if name in named else name] = buffer
        return named

    def __getitem__(self, name: str) -> Allocation:
        return self._named[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._named)

    def __len__(self) -> int:
        return len(self._named)


class Host:
    """It is built at once. With no `say`, it prints where this process does."""

    def __init__(self, invocation: Invocation, mode: Mode, say: Say | None) -> None:
        self.invocation, self._mode, self._say = invocation, mode, say
        environment = invocation.whole_environment()
        arguments = runnable(*invocation.to_build(), debug=True)
        self._command = Command(arguments, environment, invocation.folder, subprocess.DEVNULL)
        self.buffers = BufferNames()
        self.notices: list[str | Finding] = []  # for the user; whoever shows them removes them
        self.status: int | None = None  # negative for a signal
        self.is_closed = self._is_held = False
        self.observers: list[Observer] = []  # that the runtime wants for the latest launch
        self._output: Output | None = None
        self._resources = ExitStack()

    def start(self) -> None:
        command = self._command
        if self._say:
            self._output = output = Output(self._say)
            self._resources.callback(output.close)
            environment = {**(command.environment or {}), "TERM": "dumb"}
            command = command._replace(environment=environment, stdout=output.stdout, stderr=output.stderr)
        self.runtime = self._resources.enter_context(Runtime(command, self._mode, self.notices.append))
        self.runtime.simulator.on_finding = self.notices.append

    def actions(self) -> Iterator[Action | None]:
        """None comes now and then while there is nothing to do."""
        runtime = self.runtime
        for action in runtime.actions():
            if is_launch := isinstance(action, KernelLaunch):
                self.observers = runtime.observers()
            self.buffers.refresh(runtime.launch.process.context.buffers if is_launch else None)
            yield action
            if self.is_closed:
                return
        self.status = runtime.status
        self.buffers.refresh({})
        self.flush()
        self.close()

    @staticmethod
    def owns(item: object) -> bool:
        """Whether it is memory that the program allocated."""
        return isinstance(item, Buffer)

    @property
    def calling_line(self) -> SourceLine | None:
        """Where the program asked for the latest action."""
        work = self.runtime.simulator.queue.current
        return work.site.line if work and work.site else None

    @property
    def allocations(self) -> int:
        """It grows with each allocation on the device, of any kind."""
        return self.runtime.simulator.device.globals.places_tried

    @property
    def exit_status(self) -> int:
        status = self.status or 0
        return _KILLED - status if status < 0 else status

    @property
    def outcome(self) -> str:
        if (status := self.status or 0) < 0:
            return f"The program was ended by signal {-status} ({signal.strsignal(-status)})"
        return f"The program exited with status {status}"

    def hold(self, is_held: bool) -> None:
        """Stops the host's own code, or lets it go on."""
        if is_held != self._is_held and not self.is_closed:
            self._is_held = is_held
            self.runtime.child.send(signal.SIGSTOP if is_held else signal.SIGCONT)

    def flush(self) -> None:
        if self._output and not self.is_closed:
            self._output.flush()

    def close(self) -> None:
        """Ends every process of the program."""
        self.is_closed = True
        self._resources.close()
