"""Runs the trials on a GPU or on the simulator, and keeps a digest of what the GPU gave."""

import hashlib
import json
from functools import cache
from pathlib import Path

import numpy as np

import ptxsim
from ptxsim.engine.state import tensormap
from tests.hardware import gpu
from tests.hardware.tensor import copies, driver, maps, matrices
from tests.hardware.tensor.trial import Map

PATH = Path(__file__).parent.with_name("tensor-recording.json")
_SOME_ADDRESS = 1 << 32


@cache
def all_trials():
    return [*copies.trials(), *matrices.trials()]


def _for_simulator(map, array):
    size = tensormap.ELEMENTS[tensormap.TYPES.index(map.type)].bytes
    return ptxsim.TensorMap(
        array,
        map.box[::-1],
        shape=map.shape[::-1],
        strides=[stride // size for stride in map.strides[::-1]] + [1],
        type=map.type,
        steps=map.element_strides[::-1],
        swizzle=map.swizzle,
        interleave=map.interleave,
        fill=map.fill,
        corners=map.corners and [corner[::-1] for corner in map.corners],
    )


def _for_gpu(map, _):
    return lambda addresses: driver.encode(map, addresses[0])


def _run(trial, load, convert, **options):
    arguments = trial.arguments()
    args = [convert(one, arguments[0]) if isinstance(one, Map) else one for one in arguments]
    shape = {"grid": trial.grid, "block": trial.block, "shared_bytes": trial.shared_bytes}
    load(trial.text).launch("trial", args=args, **shape, **options)
    return [one for one in arguments if isinstance(one, np.ndarray)]


def simulate(trial):
    return _run(trial, ptxsim.loads, _for_simulator, checks=False)


def digest(arrays):
    return hashlib.blake2b(b"".join(array.tobytes() for array in arrays), digest_size=8).hexdigest()


def _our_encoding(map, address):
    tensor = map.type, address, map.shape, map.strides
    options = {"interleave": map.interleave, "swizzle": map.swizzle, "fill": map.fill}
    if map.corners:
        return tensormap.encode_im2col(*tensor, *map.corners, *map.box, map.element_strides, **options)
    return tensormap.encode_tiled(*tensor, map.box, map.element_strides, **options)


def accepted_maps(encode=_our_encoding):
    """A 1 for each candidate that is taken, and a 0 for each that is refused."""

    def verdict(map, offset):
        try:
            encode(map, _SOME_ADDRESS + offset)
        except (gpu.GpuError, tensormap.TensorMapError):
            return "0"
        return "1"

    return "".join(verdict(*candidate) for candidate in maps.candidates())


def _verdicts():
    return {"gpu": gpu.description(), "maps": accepted_maps(driver.encode)}


def _measured(index):
    return digest(_run(all_trials()[index], gpu.Module, _for_gpu))


def record(worker, folder):
    """A trial that faults or hangs has its error in place of a digest, so it differs and the rest go on."""
    recording = worker(_verdicts) | {"digests": {}}
    for index, trial in enumerate(all_trials()):
        try:
            result = worker(_measured, index)
        except gpu.GpuError as error:
            result = f"failed: {error}"
        print(f"{trial.name}: {result}")
        recording["digests"][trial.name] = result
        (folder / PATH.name).write_text(json.dumps(recording, indent=0) + "\n")
    return recording


def compare(recording):
    """Prints and counts what the simulator does differently."""
    digests = recording["digests"]
    differing = [trial.name for trial in all_trials() if digest(simulate(trial)) != digests[trial.name]]
    differing += ["which tensor maps are refused"] * (recording["maps"] != accepted_maps())
    print(*differing, f"{len(differing)} of {len(digests) + 1} tensor trials differ", sep="\n")
    return len(differing)


@cache
def recorded():
    return json.loads(PATH.read_text())
