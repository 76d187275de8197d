"""The table of commands: running one, completing one, and help."""

import difflib
import inspect
import re
from collections.abc import Callable
from typing import Literal, NamedTuple

from ptxsim.debug.errors import DebugError
from ptxsim.debug.expressions.syntax import LONGEST, parse
from ptxsim.debug.inspection.inspector import Frame
from ptxsim.debug.inspection.scope import Scope
from ptxsim.debug.running.stops import Stop
from ptxsim.debug.session import Session
from ptxsim.isa import SPECIAL_NAMES

_COMMAND = re.compile(r"([a-z]+(?:/x)?)(?:\s+(.*))?", re.DOTALL)
_LAST_WORD = re.compile(r"[%\w$.]*\Z")
_OPERATOR = re.compile(r"[=<>|^?\[+]|!=|&&|as\s|[-*/%&]\s")
_MOST_COMPLETIONS = 200
ASSIGNMENT = re.compile(r"([^=]*[^=!<>])=(?!=)(.*)", re.DOTALL)


class Reply(NamedTuple):
    text: str = ""
    # Left to the caller, who may have to announce it first.
    motion: Callable[[], Stop] | None = None
    effect: Literal["", "values", "frames", "quit"] = ""  # what an editor must show anew
    expression: str = ""  # the one that `text` is the value of


Run = Callable[["Console", str], Reply | str]


class Command(NamedTuple):
    name: str
    aliases: tuple[str, ...]
    arguments: str
    run: Run
    words: tuple[str, ...]  # to complete, besides names

    @property
    def usage(self) -> str:
        return f"{self.name} {self.arguments}".strip()

    @property
    def help(self) -> str:
        return inspect.getdoc(self.run) or ""


COMMANDS: dict[str, Command] = {}


def command(names: str, arguments: str = "", words: str = "") -> Callable[[Run], Run]:
    """The first of `names` is the full one. The function's docstring is the command's help."""

    def register(run: Run) -> Run:
        name, *aliases = names.split()
        found = Command(name, (*aliases,), arguments, run, (*words.split(),))
        COMMANDS.update(dict.fromkeys((name, *aliases), found))
        return run

    return register


def whole_number(text: str, meaning: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 20):
        raise DebugError(f"`{text}` is not {meaning}")
    return int(text)


class Console:
    """An editor has buttons for stepping, so there a variable's name hides a command such as `n`."""

    def __init__(self, session: Session, *, in_editor: bool = False) -> None:
        self.session, self.inspector, self.in_editor = session, session.inspector, in_editor
        self.depth = 0  # the frame that expressions are about

    @property
    def scope(self) -> Scope:
        return self.inspector.scope(self.inspector.focus, self.depth)

    @property
    def frame(self) -> Frame:
        return self.inspector.frames(self.inspector.need_thread())[self.depth]

    def execute(self, line: str) -> Reply:
        """A line that starts with no command is an expression or an assignment."""
        line = line.strip()
        if not line or line.startswith("#"):
            return Reply()
        if len(line) > LONGEST:
            raise DebugError(f"the command is longer than {LONGEST:,} characters")
        parts = _COMMAND.fullmatch(line)
        if parts is None or parts[1] not in COMMANDS:
            return self._without_command(line)
        found, arguments = COMMANDS[parts[1]], parts[2] or ""
        is_needed = found.arguments and not found.arguments.startswith("[")
        # Buffers are often called `x` or `b`.
        is_operand = _OPERATOR.match(arguments) if arguments else is_needed or self.in_editor
        names = self.scope.names if is_operand and self.inspector.symbols else None
        if names and (parts[1] in names or names.is_hidden(parts[1])):
            return self._without_command(line)
        if (arguments and not found.arguments) or (is_needed and not arguments):
            raise DebugError(f"usage: {found.usage}")
        reply = found.run(self, arguments)
        if isinstance(reply, str):
            return Reply(reply)
        self.depth = 0 if reply.motion or reply.effect == "frames" else self.depth
        return reply

    def _without_command(self, line: str) -> Reply:
        word = line.split()[0]
        if word.isalpha() and word not in self.scope.names:
            try:
                self.scope.names.look_up(word)
                parse(line)
            except DebugError:
                similar = difflib.get_close_matches(word, COMMANDS, 1)
                hint = f"did you mean `{similar[0]}`?" if similar else "`help` lists the commands"
                raise DebugError(f"`{word}` is neither a command nor a name here; {hint}") from None
        return self.execute(f"{'set' if ASSIGNMENT.fullmatch(line) else 'print'} {line}")

    def complete(self, text: str) -> tuple[int, list[str]]:
        """Where the word that `text` ends with starts, and what it could be."""
        last = _LAST_WORD.search(text[-200:])
        assert last is not None
        start = len(text) - len(last[0])
        before, names = (
            text[:start].split(),
            [*(self.scope.names if self.inspector.symbols else ()), *sorted(SPECIAL_NAMES)],
        )
        full_names = [name for name, found in COMMANDS.items() if name == found.name]
        found = COMMANDS.get(before[0]) if before else None
        if not before or (found and found.name == "help"):
            candidates = full_names + (names if last[0] and not before else [])
        else:
            candidates = [*(found.words if found else ()), *names]
        matches = [word for word in dict.fromkeys(candidates) if word.startswith(last[0])]
        return start, matches[:_MOST_COMPLETIONS]


@command("help h", "[COMMAND]")
def show_help(console: Console, name: str) -> str:
    """List the commands, or explain one."""
    if name:
        if name not in COMMANDS:
            raise DebugError(f"there is no command `{name}`")
        found = COMMANDS[name]
        aliases = f"\nShort: {', '.join(found.aliases)}" if found.aliases else ""
        return f"{found.usage}\n{found.help}{aliases}"
    commands = dict.fromkeys(COMMANDS.values())
    rows = [f"{', '.join((one.name, *one.aliases)):<18}{one.help.splitlines()[0]}" for one in commands]
    return "\n".join([*sorted(rows), "Anything else is an expression, such as y[5] or %r1 + 1."])


@command("quit q")
def leave(console: Console, _: str) -> Reply:
    """End the session."""
    return Reply(effect="quit")
