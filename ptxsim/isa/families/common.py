"""Pieces of notation that several families share."""

from ptxsim.isa.notation import chapter

INTEGER = "u16|u32|u64|s16|s32|s64"
BITS = "b16|b32|b64"
ROUNDING = "rn|rz|rm|rp"

UNARY = "=d:T, a:T"
BINARY = "=d:T, a:T, b:T"
TERNARY = "=d:T, a:T, b:T, c:T"

SHARED_CTA = "shared|shared::cta@7.8"
SHARED = f"{SHARED_CTA}|shared::cluster@7.8/sm_90"
SCOPE = "cta|gpu|sys|cluster@7.8/sm_90"
CACHE_HINT = "[L2::cache_hint]@7.4/sm_80"
POLICY = "policy:u64 if=L2::cache_hint"
PREFETCH_SIZE = "[L2::64B|L2::128B|L2::256B@sm_80]@7.4/sm_75"
COMPLETE_TX = "mbarrier::complete_tx::bytes"

DATACENTER = "sm_100f+sm_110f"
BLACKWELL = f"{DATACENTER}+sm_120f"
RUBIN = "9.4/sm_107f"

MULTICAST = f"[multicast::cluster|multicast::cluster::16b@9.4|multicast::cluster::32b@{RUBIN}]"
MULTICAST_MASK = (
    "blocks:u16 braces in=0..65535 if=multicast::cluster|multicast::cluster::16b, "
    "blocks:u32 in=0..4294967295 if=multicast::cluster::32b"
)

movement = chapter("data-movement-and-conversion-instructions")
synchronizing = chapter("parallel-synchronization-and-communication-instructions")
