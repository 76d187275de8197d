"""The process in which the demanglers run, because a crafted name can crash or stall either of them.

Started as a script, with the folders that hold the two libraries as arguments. A request is one line: a
spelling, then names, separated by spaces. Each name is answered by one line, which is empty for a refusal.
"""

import faulthandler
import signal
import sys

DEADLINE_SECONDS = 2.0
MEMORY_BYTES = 256 << 20
LONGEST_ANSWER = 1 << 18


def _limit_resources() -> None:
    if sys.platform == "win32":
        return
    import resource

    # Both are inherited, and either would switch the deadline off.
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGPROF])
    try:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    except (ValueError, OSError):
        pass  # macOS refuses to cap the address space. The deadline still holds.


def _end_after(seconds: float) -> None:
    """Replaces the deadline; 0 lifts it. Neither timer needs the interpreter's lock or a living parent."""
    if sys.platform != "win32":
        signal.setitimer(signal.ITIMER_PROF, seconds)  # CPU time, so that a stalled machine blames no name.
    elif seconds:
        faulthandler.dump_traceback_later(seconds, exit=True)
    else:
        faulthandler.cancel_dump_traceback_later()


def _llvm(name: str) -> str:
    import pycxxfilt

    try:
        return pycxxfilt.demangle(name) or ""
    except ValueError:
        return ""


def _gnu(name: str) -> str:
    import cxxfilt

    try:
        text: str = cxxfilt.demangle(name)
    except (cxxfilt.Error, ValueError):
        return ""
    return "" if text == name else text


def _serve() -> None:
    answers = sys.stdout.buffer
    answers.write(b"ready\n")
    answers.flush()
    # The loop ends when the parent does, because its end of the pipe closes.
    for request in sys.stdin.buffer:
        spelling, *names = request.decode().split()
        demangler = _gnu if spelling == "gnu" else _llvm
        for name in names:
            _end_after(DEADLINE_SECONDS)
            text = demangler(name)
            if len(text) > LONGEST_ANSWER:
                return
            answers.write(text.encode() + b"\n")
            answers.flush()
        _end_after(0)


if __name__ == "__main__":
    sys.path += sys.argv[1:]
    import pycxxfilt  # noqa: F401  (a broken installation must fail before "ready")

    _limit_resources()
    _serve()
