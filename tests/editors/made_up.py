"""A trace with enough going on to be worth a picture."""

from itertools import count

from tests.traces.made_up import CALLS_HEADER, KERNELS_HEADER

# The stream, the name and the nanoseconds of each kernel in a layer.
LAYER = [
    (1, "_Z9layernormPKfPf", 60_000),
    (1, "_Z4gemmPKfS0_Pf", 170_000),
    (2, "_Z9allreducePf", 260_000),
    (1, "_Z9attentionPKfPf", 240_000),
    (1, "_Z4geluPf", 50_000),
]


def write_training_trace(folder):
    """Two steps of three layers, as rocprofv3 would write them."""
    calls, kernels, identifiers = [CALLS_HEADER], [KERNELS_HEADER], count(1)
    now, free = 1_000_000, {1: 0, 2: 0}

    def call(name, end):
        nonlocal now
        identifier = next(identifiers)
        calls.append(f"HIP_RUNTIME_API,{name},4242,4242,{identifier},{now},{end}\n")
        now = end + 12_000
        return identifier

    for _ in range(2):
        for stream, name, duration in LAYER * 3:
            number = call("hipLaunchKernel", now + 35_000)
            start = max(now, free[stream], free[1]) + 6_000
            free[stream] = end = start + duration
            place = f"Agent 1,{stream},{stream},4242"
            kernels.append(f"KERNEL_DISPATCH,{place},{number},{name}.kd,{number},{start},{end},4096\n")
        call("hipDeviceSynchronize", max(free.values()) + 15_000)
        now += 120_000
    (folder / "training_hip_api_trace.csv").write_text("".join(calls), encoding="utf-8")
    (folder / "training_kernel_trace.csv").write_text("".join(kernels), encoding="utf-8")
