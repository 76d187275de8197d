"""Moves, loads, stores, addresses and cache control."""

from ptxsim.isa.families.common import (
    BITS,
    CACHE_HINT,
    COMPLETE_TX,
    INTEGER,
    POLICY,
    PREFETCH_SIZE,
    SCOPE,
    SHARED,
    movement,
)
from ptxsim.isa.notation import Form

_DATA = f"b8|u8|s8|{BITS}|{INTEGER}|f32|f64"
_WIDE = "8.8/sm_100"
_VALUE = f"[v2|v4|v8] {_DATA}|b128@8.3/sm_70"
_L1 = "L1::evict_normal|L1::evict_unchanged|L1::evict_first|L1::evict_last|L1::no_allocate"
_L2 = "L2::evict_normal|L2::evict_first|L2::evict_last"
_EVICTION = f"[{_L1}]@7.4/sm_70 [{_L2}]@{_WIDE}"
_SCOPES = "cta|cluster|gpu|sys"
_64_BITS = "b64|u64|s64|f64"
_32_BITS = "b32|u32|s32|f32"
_WINDOWS = f"global|local|const@3.1|{SHARED}|param@7.7/sm_70|param::entry@8.3/sm_70"

_GENERIC = "[generic: , at a generic address]"


def _access_rules(ordered: str, cache: str) -> tuple[str, ...]:
    return (
        "generic @2.0/sm_20",
        f"{ordered} needs {_SCOPES}",
        f"{_SCOPES} needs {ordered}",
        f"{ordered} needs generic|global|shared|shared::cta|shared::cluster",
        "volatile excludes const|param|param::entry|param::func",
        "volatile local @9.1",
        f"{ordered}|volatile excludes {cache}",
        f"volatile excludes {_L1}|L2::cache_hint",
        f"{cache} excludes {_L1}",
        f"{_L1}|{_L2}|L2::cache_hint|L2::64B|L2::128B|L2::256B|mmio needs global|generic",
        f"mmio needs {ordered}",
        "mmio needs sys",
        f"mmio excludes v2|v4|v8|{_L1}|{_L2}|L2::cache_hint|L2::64B|L2::128B|L2::256B",
        "b128 excludes v2|v4|v8",
        "b128 sys @8.4",
        f"v8 excludes {_64_BITS}",
        f"v8 {_32_BITS} needs global|generic",
        f"v8 {_32_BITS} @{_WIDE}",
        f"v4 {_64_BITS} needs global|generic",
        f"v4 {_64_BITS} @{_WIDE}",
        f"{_L2} needs {_32_BITS}|{_64_BITS}",
        f"{_L2} {_32_BITS} needs v8",
        f"{_L2} {_64_BITS} needs v4",
    )


ENTRIES = (
    movement(
        "mov",
        "Copies a register, a constant or a special register into `d`, or takes an address.",
        Form(f"pred|{INTEGER}|f32|f64", "=d:T, a:T copied special symbol"),
        Form(
            f"{BITS}|b128@8.3/sm_70",
            "=d:T packs, a:T copied packs special symbol",
            summary="Copies `a` into `d`. A vector is packed or unpacked, its first item being the low bits.",
        ),
        Form(
            f"v2|v4 {BITS}|{INTEGER}|f32|f64",
            "=d:T*v loose, a:T*v copied scalar loose special symbol",
            rules=(f"v4 excludes {_64_BITS}",),
        ),
    ).does("packs"),
    movement(
        "prmt",
        "Picks four of the eight bytes of `b:a`, as `selector` says.",
        Form("b32 [f4e|b4e|rc8|ecl|ecr|rc16]", "=d:T, a:T, b:T, selector:T", "2.0/sm_20"),
    ).does("packs"),
    movement(
        "ld",
        f"Loads `d` from memory{_GENERIC}.[s8|s16|s32:  A wider register is filled with the sign.]"
        "[u8|u16|b8:  A wider register is filled with zeros.]",
        Form(
            f"[weak@6.0/sm_70|relaxed@6.0/sm_70|acquire@6.0/sm_70|volatile@1.1] [mmio]@8.2/sm_70 [{SCOPE}] "
            f"[global|const|local|param|param::entry@8.3|param::func@8.3|{SHARED}] "
            f"[ca|cg|cs|lu|cv]@2.0/sm_20 {_EVICTION} {CACHE_HINT} {PREFETCH_SIZE}  {_VALUE}",
            f"=d:T*v wider braces, <[a], {POLICY}",
            rules=_access_rules("relaxed|acquire", "ca|cg|cs|lu|cv"),
        ),
    ),
    movement(
        "ld",
        "Loads `d` through the read-only cache: nothing may write that memory while the kernel runs.",
        Form(
            f"global [ca|cg|cs] nc {_EVICTION} {CACHE_HINT} {PREFETCH_SIZE}  {_VALUE}",
            f"=d:T*v wider braces, <[a], {POLICY}",
            "3.1/sm_32",
            _access_rules("relaxed", "ca|cg|cs"),
        ),
        section="ld-global-nc",
    ),
    movement(
        "ld",
        "Loads `d` from memory that does not change while the kernel runs.",
        Form(
            f"[global] [nc] proxy::readonly [v2|v4|v8] {_DATA}",
            "=d:T*v wider braces, <[a]",
            "9.4/sm_90",
            (
                "nc needs global",
                f"v8 excludes {_64_BITS}",
                f"v8 {_32_BITS} @{_WIDE}",
                f"v4 {_64_BITS} @{_WIDE}",
            ),
        ),
    ),
    movement(
        "ldu",
        "Loads read-only data from an address that is the same across the warp.",
        Form(
            f"[global] [v2|v4] {_DATA}|b128@8.3/sm_70",
            "=d:T*v wider braces, <[a]",
            "2.0/sm_20",
            ("b128 excludes v2|v4", f"v4 excludes {_64_BITS}"),
        ),
    ),
    movement(
        "st",
        f"Stores `b` to memory{_GENERIC}.",
        Form(
            f"[weak@6.0/sm_70|relaxed@6.0/sm_70|release@6.0/sm_70|volatile@1.1] [mmio]@8.2/sm_70 [{SCOPE}] "
            f"[global|local|param|param::func@8.3|{SHARED}] [wb|cg|cs|wt]@2.0/sm_20 "
            f"{_EVICTION} {CACHE_HINT} {_VALUE}",
            f"=[a], b:T*v wider braces, {POLICY}",
            rules=_access_rules("relaxed|release", "wb|cg|cs|wt"),
        ),
    ),
    movement(
        "st.async",
        "Starts a store, and goes on without waiting for it.",
        Form(
            f"[weak|cluster] [shared::cluster|shared::cta|shared] {COMPLETE_TX} [v2|v4] "
            f"{_32_BITS}|{_64_BITS}|b128@9.2",
            "=[a] word, b:T*v braces scalar loose if=v2|v4, b:T braces padded if=!v2|v4, "
            "+[mbarrier]? generic_word if=!v2|v4|b128, +[mbarrier] generic_word if=v2|v4|b128",
            "8.1/sm_90",
            ("b128 excludes v2|v4", f"v4 excludes {_64_BITS}", "cluster excludes shared::cta|shared"),
        ),
        Form(
            f"[weak|cluster] [shared::cluster|shared::cta|shared] {COMPLETE_TX} b8|u8|s8|b16|u16|s16",
            "=[a] word, b:T",
            "8.1/sm_90",
            ("cluster excludes shared::cta|shared",),
            is_quirk=True,
        ),
        Form(f"[weak] shared::cta|shared {_DATA}", "=[a] word, b:T", "8.1/sm_90", is_quirk=True),
        Form(
            f"[mmio] [release@8.7/sm_100|weak] [gpu|sys] [global]@8.7/sm_100 {_DATA}",
            "=[a] word, b:T",
            "8.1/sm_90",
            ("mmio needs sys", "mmio needs release", "release needs gpu|sys", "weak excludes gpu|sys"),
        ),
    ).does("asynchronous"),
    movement(
        "st.bulk",
        "Fills `size` bytes of shared memory with zeros.",
        Form(
            "[weak] [shared::cta]", "=[a] word, size:u64 in=0..16777216/8, value:u64 imm in=0", "8.6/sm_100"
        ),
        Form("[weak] [shared::cta]", "=[a] word, size:u32 reg, value:u64 imm in=0", "9.0/sm_100"),
    ),
    movement(
        "prefetch",
        "Brings the line that holds an address into a cache.",
        Form("[global|local] L1|L2", "&[a]", "2.0/sm_20"),
        Form("[global] L2::evict_last|L2::evict_normal", "&[a]", "7.4/sm_80"),
        Form("[global] L1::32B valid_addr", "&[a]", "9.4/sm_90"),
        Form("[const|param] tensormap", "&[a] word", "8.0/sm_90"),
        section="prefetch-prefetchu",
    ),
    movement(
        "prefetchu",
        "Brings the line that holds an address into the uniform cache.",
        Form("L1", "&[a] of=global", "2.0/sm_20"),
        section="prefetch-prefetchu",
    ),
    movement(
        "applypriority",
        "Changes how soon a line in L2 is evicted.",
        Form("[global] L2::evict_normal", "&[a], size:u32 imm in=128", "7.4/sm_80"),
    ),
    movement(
        "discard",
        "Lets L2 drop a line without writing it back, which leaves its content undefined.",
        Form("[global] L2", "&[a], size:u32 imm in=128", "7.4/sm_80"),
    ),
    movement(
        "createpolicy",
        "Makes an eviction policy for `.L2::cache_hint`.",
        Form(
            f"^range [global] {_L2}|L2::evict_unchanged [L2::evict_first|L2::evict_unchanged] b64",
            "=policy:u64, &[a] word, primary_size:u32, total_size:u32",
            "7.4/sm_80",
        ),
        Form(
            f"^range fabric [global] {_L2}|L2::evict_unchanged [L2::evict_first|L2::evict_unchanged] b64",
            "=policy:u64, &[endpoint:fabric, offset:u64 reg], primary_size:u32, total_size:u32",
            "9.4/sm_100",
        ),
        Form(
            f"^fractional {_L2}|L2::evict_unchanged [L2::evict_first|L2::evict_unchanged] b64",
            "=policy:u64, fraction?:f32",
            "7.4/sm_80",
        ),
        Form("^cvt L2 b64", "=policy:u64, property:u64", "7.4/sm_80"),
    ),
    movement(
        "isspacep",
        "Tests whether a generic address points into a state space.",
        Form(_WINDOWS, "=p:pred, a:u64 pointer", "2.0/sm_20"),
    ),
    movement(
        "cvta",
        "Turns an address in a state space into a generic one.",
        Form(f"{_WINDOWS} u32|u64", lambda one: f"=d:T, a:T base symbol of={one.modifiers[0]}", "2.0/sm_20"),
        Form(
            f"^to {_WINDOWS} u32|u64",
            "=d:T, a:T base",
            "2.0/sm_20",
            summary="Turns a generic address into one in a state space.",
        ),
    ),
    movement(
        "mapa",
        "Gives the address of the same shared location in the cluster's block number `rank`.",
        Form("[shared::cluster] u32|u64|s32|s64", "=d:T, a:T base symbol of=shared, rank:u32", "7.8/sm_90"),
    ),
    movement(
        "getctarank",
        "Gives the rank, within the cluster, of the block that owns a shared address.",
        Form("[shared::cluster] u32|u64|s32|s64", "=d:u32, a:T symbol of=shared", "7.8/sm_90"),
    ),
)
