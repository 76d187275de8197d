"""Barriers that live in shared memory, and count arrivals and bytes."""

from ptxsim.isa.families.common import RUBIN, SHARED_CTA, synchronizing
from ptxsim.isa.notation import Entry, Form

_AMPERE = "7.0/sm_80"
_LOCAL = f"[{SHARED_CTA}]"
_SCOPE = "[cta|cluster@sm_90]@8.0"
_MULTICAST = f"[multicast::cluster::32b]@{RUBIN}"
_MASK = "blocks:u32 in=0..4294967295 if=multicast::cluster::32b"
_LAYOUT = "layout::v0|layout::v1"
_BARRIER = "+[mbarrier] of=shared"
_COUNT = ":u32 braces in=1..4294967295"
_BYTES = "bytes:u32"


def _paired(orders: str) -> tuple[str, str]:
    return f"{orders} needs cta|cluster", f"cta|cluster needs {orders}"


def _transactions(name: str, summary: str) -> Entry:
    return synchronizing(
        f"mbarrier.{name}",
        summary,
        Form(
            f"[relaxed] [cta|cluster] [shared|shared::cta|shared::cluster] {_MULTICAST} b64",
            f"{_BARRIER}, {_BYTES}, {_MASK}",
            "8.0/sm_90",
            (*_paired("relaxed"), "multicast::cluster::32b excludes shared|shared::cta"),
        ),
    )


def _arrival(name: str, summary: str, sink: str) -> Entry:
    order = f"[release@8.0|relaxed@8.6/sm_90] {_SCOPE}"
    rules = _paired("release|relaxed")
    state = f"=state:u64 {sink}, {_BARRIER}"
    remote = f"=state:u64 discarded, {_BARRIER}"
    return synchronizing(
        f"mbarrier.{name}",
        summary,
        Form(f"{order} {_LOCAL} b64", f"{state}, count?{_COUNT} @7.8/sm_90", _AMPERE, rules),
        Form(
            f"{order} shared::cluster {_MULTICAST} b64",
            f"{remote}, count?{_COUNT}, {_MASK}",
            "8.0/sm_90",
            rules,
        ),
        Form(f"^expect_tx {order} {_LOCAL} b64", f"{state}, {_BYTES}", "8.0/sm_90", rules),
        Form(
            f"^expect_tx {order} shared::cluster {_MULTICAST} b64",
            f"{remote}, {_BYTES}, {_MASK}",
            "8.0/sm_90",
            rules,
        ),
        Form(
            f"^[expect_tx] {order} multicast::cluster::32b b64",
            f"{state}, count?:u32 if=!expect_tx, {_BYTES} if=expect_tx, {_MASK}",
            RUBIN,
            rules,
        ),
        Form(
            f"noComplete [release]@8.0 [cta] {_LOCAL} b64",
            f"{state}, count{_COUNT}",
            _AMPERE,
            _paired("release"),
        ),
    ).does("arrives")


def _wait(name: str, summary: str, gate: str, parity: str, limit: str) -> Entry:
    rest = f"[acquire@8.0|relaxed@8.6/sm_90] {_SCOPE} {_LOCAL} b64"
    phase = f"<[mbarrier] of=shared, state:u64 if=!parity, parity:u32 {parity} if=parity{limit}"
    rules = _paired("acquire|relaxed")
    return synchronizing(
        f"mbarrier.{name}",
        summary,
        Form(
            f"^[parity]@7.1 [phase_type::primary|phase_type::conditional]@9.3/sm_90 {rest}",
            f"=done:pred, {phase}",
            gate,
            (*rules, "phase_type::conditional needs parity"),
        ),
        Form(
            f"^[parity] phase_type::primary {rest}",
            f"=done:pred pair, =report?:b8, {phase.replace(parity, '')}",
            "9.3/sm_90",
            rules,
        ),
        section="mbarrier-test-wait-try-wait",
    ).does("waits")


ENTRIES = (
    synchronizing(
        "mbarrier.init",
        "Sets up an mbarrier whose phases each end after `count` arrivals.",
        Form(f"[{_LAYOUT}]@9.3/sm_90 {_LOCAL} b64", f"{_BARRIER}, count:u32 in=1..1048575", _AMPERE),
    ),
    synchronizing(
        "mbarrier.inval",
        "Retires an mbarrier, so that its memory can be used for something else.",
        Form(f"{_LOCAL} b64", _BARRIER, _AMPERE),
    ),
    _transactions(
        "expect_tx", "Makes the mbarrier's phase wait for `bytes` more bytes of asynchronous work."
    ),
    _transactions("complete_tx", "Counts `bytes` bytes of asynchronous work as done."),
    _arrival(
        "arrive",
        "Arrives on an mbarrier[!shared::cluster: , and gives a token of its phase to wait with].",
        "sink late_sink",
    ),
    _arrival("arrive_drop", "Arrives on an mbarrier, and lowers the count for all later phases too.", "sink"),
    _wait(
        "test_wait",
        "Tests, without waiting, whether a phase of an mbarrier has ended.",
        _AMPERE,
        "in=0..1",
        "",
    ),
    _wait(
        "try_wait",
        "Waits a limited time for a phase of an mbarrier to end, and says whether it has.",
        "7.8/sm_90",
        "",
        ", nanoseconds?:u32",
    ),
    synchronizing(
        "mbarrier.pending_count",
        "Reads from a token how many arrivals were still awaited.",
        Form("[layout::v0]@9.3/sm_90 b64", "=count:u32, state:u64", _AMPERE),
    ),
    synchronizing(
        "mbarrier.check_layout",
        "Tests whether an mbarrier was set up with a layout.",
        Form(f"{_LAYOUT} {_LOCAL} b64", "=p:pred, <[mbarrier]", "9.3/sm_90"),
    ),
)
