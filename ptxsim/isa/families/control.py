"""Branches, calls, the stack, and odds and ends."""

from ptxsim.isa.families.common import BLACKWELL, RUBIN
from ptxsim.isa.notation import Entry, Form, chapter

_flow = chapter("control-flow-instructions")
_other = chapter("miscellaneous-instructions")


def _stack(name: str, summary: str, operands: str) -> Entry:
    return Entry(
        name, f"stack-manipulation-instructions-{name}", summary, Form("u32|u64", operands, "7.3/sm_52")
    ).does("uses_stack")


ENTRIES = (
    _flow("bra", "Jumps to `target`.", Form("[uni]", "target label")).does("branches"),
    _flow(
        "brx.idx",
        "Jumps to the label at `index` in a `.branchtargets` list.",
        Form("[uni]", "index:u32, targets branches", "6.0/sm_30"),
    ).does("branches"),
    _flow(
        "call",
        "Calls a function.",
        Form("[uni]", "=results? list, function callee, arguments? list"),
        Form(
            "[uni]",
            "=results? list, pointer:u64 reg pointer, arguments? list, prototype callees",
            "2.1/sm_20",
            summary="Calls the function whose address is in `pointer`.",
        ),
    ).does("calls"),
    _flow("ret", "Returns to the caller; in a kernel, ends the thread.", Form("[uni]")).does("returns"),
    _flow("exit", "Ends the thread.", Form("")).does("exits"),
    _stack("stacksave", "Copies the stack pointer into `d`.", "=d:T"),
    _stack("stackrestore", "Sets the stack pointer to a value from `stacksave`.", "a:T reg"),
    _stack(
        "alloca",
        "Reserves `size` bytes of the stack until the function returns, and gives their local address.",
        "=pointer:T, size:T, alignment?:u32 imm in=" + "|".join(str(1 << power) for power in range(24)),
    ),
    _other("brkpt", "Stops in the debugger.", Form("", gate="sm_11")),
    _other(
        "nanosleep", "Suspends the thread for about `duration` ns.", Form("u32", "duration:T", "6.2/sm_70")
    ),
    _other(
        "pmevent",
        "Signals performance-monitor events.",
        Form("", "event:u32 imm in=0..15", "1.4"),
        Form("^mask", "events:u32 imm in=0..65535", "3.0/sm_20"),
    ),
    Entry(
        "trace.mark",
        "miscellaneous-instructions",
        "Records a numbered event for a tracing tool; `.metadata_section` says what the number stands for.",
        Form("", "event:u32 imm in=0..4095", f"9.5/{RUBIN}"),
        Form("b32|b64", "event:u32 imm in=0..4095, payload:T", f"9.5/{RUBIN}"),
    ),
    _other("trap", "Aborts the launch with an error.", Form("")).does("exits"),
    _other(
        "setmaxnreg",
        "Changes how many registers each thread of the warp owns.",
        Form("^inc|dec sync aligned u32|s32", "count:u32 imm in=24..256/8", f"8.0/sm_90a+{BLACKWELL}"),
    ),
)
