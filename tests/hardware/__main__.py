"""Runs every trial on the GPU and the simulator, prints where they differ, and records the GPU's results."""

import argparse
import sys
from pathlib import Path

import ptxsim
from tests.hardware import gpu
from tests.hardware.agreement import describe, differing_cases
from tests.hardware.forms import all_trials
from tests.hardware.recording import PATH, Recording
from tests.hardware.tensor import recording as tensor
from tests.hardware.trials import batches, run


def _compare(batch, measured):
    """Prints and counts the trials that differ."""
    differing = 0
    for trial, ours, theirs in zip(batch, run(ptxsim.loads, batch, checks=False), measured, strict=True):
        if len(cases := differing_cases(trial, ours, theirs)):
            differing += 1
            print(describe(trial, ours, theirs, cases), flush=True)
    return differing


def main():
    parser = argparse.ArgumentParser("python -m tests.hardware", description=__doc__)
    parser.add_argument("--output", type=Path, default=PATH, help="where to write the recording")
    parser.add_argument("--record-only", action="store_true", help="leave the simulator out")
    options = parser.parse_args()
    recording, differing = Recording(gpu.description(), {}, {}), 0
    for batch in batches(all_trials()):
        print(f"{len(recording.digests)}/{len(all_trials())} {batch[0]}", file=sys.stderr, flush=True)
        measured = run(gpu.Module, batch)
        for trial, results in zip(batch, measured, strict=True):
            recording.add(trial, results)
        if not options.record_only:
            differing += _compare(batch, measured)
    recording.save(options.output)
    tensors = tensor.record(options.output.parent)
    if options.record_only:
        print(f"recorded {len(recording.digests)} trials on {recording.gpu}")
        return False
    print(f"{differing} of {len(recording.digests)} trials differ on {recording.gpu}")
    return bool(differing + tensor.compare(tensors))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except gpu.GpuError as error:
        sys.exit(str(error))
