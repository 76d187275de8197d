"""Triton and Gluon run on their own driver. They hand over PTX, and time nothing twice."""

from __future__ import annotations

import inspect
import math
import os
from functools import wraps
from typing import Any

from . import simulator
from .timing import milliseconds_of


def adapt_compiler(compiler: Any) -> None:
    load = compiler.CompiledKernel._init_handles

    def load_ptx(self: Any) -> None:
        if self.module is not None or "ptx" not in self.asm:
            return load(self)  # type: ignore[no-any-return]
        self.kernel = self.asm["ptx"].encode()
        load(self)
        for file in getattr(self, "metadata_group", {}).values():
            if file.endswith(".ptx"):
                simulator.driver.warplensPtxFile(simulator.word(self.module), os.fsencode(file))

    compiler.CompiledKernel._init_handles = load_ptx


def adapt_autotuner(module: Any) -> None:
    """The first configuration that fits the GPU wins, so that every run is the same."""
    tuner = module.Autotuner
    prune, bench = tuner.prune_configs, tuner._bench

    def start_tuning(self: Any, *arguments: Any) -> Any:
        self.has_winner = False
        return prune(self, *arguments)

    def try_configuration(self: Any, *arguments: Any, **keywords: Any) -> list[float]:
        if getattr(self, "has_winner", False) and os.environ.get("WARPLENS_AUTOTUNE") != "all":
            simulator.tell("autotuning takes the first configuration. WARPLENS_AUTOTUNE=all checks each one")
            return [math.inf] * 3
        self.do_bench = lambda function, **_: [milliseconds_of(function)]
        fits = math.isfinite(bench(self, *arguments, **keywords)[0])
        self.has_winner = getattr(self, "has_winner", False) or fits
        return [1.0 if fits else math.inf] * 3

    tuner.prune_configs, tuner._bench = start_tuning, try_configuration
    # A run on a real GPU must not find this choice in its cache.
    tuner.check_disk_cache = lambda self, key, configurations, tune: tune()


def adapt_benchmarks(testing: Any) -> None:
    def once(benchmark: Any) -> Any:
        @wraps(benchmark)
        def run(*arguments: Any, **keywords: Any) -> Any:
            simulator.tell(f"`{benchmark.__name__}` runs its function once, and its time is not a GPU's")
            given = inspect.signature(benchmark).bind(*arguments, **keywords).arguments
            taken = milliseconds_of(given["fn"])
            if quantiles := given.get("quantiles"):
                return [taken] * len(quantiles) if len(quantiles) > 1 else taken
            return [taken] if given.get("return_mode") == "all" else taken

        return run

    for name, benchmark in list(vars(testing).items()):
        if name.startswith("do_bench"):
            setattr(testing, name, once(benchmark))
