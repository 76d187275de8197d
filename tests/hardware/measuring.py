"""Gets results from a GPU on which some trials may fault or hang."""

import multiprocessing

from tests.hardware.gpu import GpuError
from tests.hardware.trials import run

_MOST_FAILURES = 20


class Worker:
    """Calls functions in another process: a fault spoils the driver for good, and nothing stops a kernel."""

    def __init__(self, seconds):
        self.seconds, self._pool = seconds, None

    def __call__(self, function, *arguments):
        self._pool = self._pool or multiprocessing.get_context("spawn").Pool(1)
        try:
            return self._pool.apply_async(function, arguments).get(self.seconds)
        except multiprocessing.TimeoutError:
            self.close()
            raise GpuError(f"no answer in {self.seconds} s") from None
        except GpuError:
            self.close()
            raise

    def close(self):
        if self._pool:
            self._pool.terminate()
            self._pool = None


def measure(worker, load, batch, failures):
    """Each trial with its results. A batch that fails is halved, until those to blame are in `failures`."""
    if len(failures) >= _MOST_FAILURES:
        raise GpuError(f"gave up after {len(failures)} trials had failed")
    try:
        yield from zip(batch, worker(run, load, batch), strict=True)
    except GpuError as error:
        print(f"{len(batch)} from `{batch[0]}` failed: {error}", flush=True)
        if len(batch) == 1:
            failures += batch
            return
        for half in (batch[: len(batch) // 2], batch[len(batch) // 2 :]):
            yield from measure(worker, load, half, failures)
