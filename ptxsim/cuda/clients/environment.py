"""The environment variables that the libraries need."""

from pathlib import Path

from ptxsim.cache import Cache

HOOKS_PATH = Path(__file__).parent / "path"


def defaults() -> dict[str, str]:
    """The user's own values come before these."""
    return {
        # Each tensor is a buffer of its own, with exact bounds and nothing written.
        "PYTORCH_NO_CUDA_MEMORY_CACHING": "1",
        # torch would otherwise replace some operators with kernels that it generates.
        "TORCH_DISABLE_NATIVE_JIT": "1",
        # The cache has the results of autotuning, which a run on a real GPU must not find.
        "TORCHINDUCTOR_CACHE_DIR": str(Cache("inductor", "1").folder()),
        "TORCHINDUCTOR_USE_STATIC_CUDA_LAUNCHER": "0",  # it loads cubins
    }
