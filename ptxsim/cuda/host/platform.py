"""Ask before importing the rest of the package, which needs Linux."""

import platform
import sys

from ptxsim.report import LaunchError


def check_platform() -> None:
    system = sys.platform, platform.machine()
    if system != ("linux", "x86_64"):
        raise LaunchError(
            f"whole programs run only on x86-64 Linux, WSL included, and this is {' on '.join(system)}. "
            "`warplens run` runs single kernels everywhere"
        )
