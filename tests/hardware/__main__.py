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


def main():
    parser = argparse.ArgumentParser("python -m tests.hardware", description=__doc__)
    parser.add_argument("--output", type=Path, default=PATH, help="where to write the recording")
    output = parser.parse_args().output
    recording, differing = Recording(gpu.description(), {}, {}), 0
    for batch in batches(all_trials()):
        results = zip(batch, run(ptxsim.loads, batch, checks=False), run(gpu.Module, batch), strict=True)
        for trial, simulated, measured in results:
            recording.add(trial, measured)
            if len(cases := differing_cases(trial, simulated, measured)):
                differing += 1
                print(describe(trial, simulated, measured, cases), flush=True)
    recording.save(output)
    print(f"{differing} of {len(recording.digests)} trials differ on {recording.gpu}")
    return bool(differing + tensor.record(output.parent))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except gpu.GpuError as error:
        sys.exit(str(error))
