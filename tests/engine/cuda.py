"""Builds C++ for the device with nvcc, and for the host with g++."""

import ctypes
import subprocess

import ptxsim
from tests.tools import program


def for_device(source, folder, *flags):
    (folder / "source.cu").write_text(source)
    command = [program("nvcc"), "-ptx", "-arch=sm_90", *flags, "source.cu", "-o", "source.ptx"]
    subprocess.run(command, cwd=folder, check=True)
    return ptxsim.load(folder / "source.ptx")


def for_host(source, folder, *flags):
    (folder / "source.cpp").write_text(source)
    subprocess.run(
        [program("g++"), "-shared", "-fPIC", *flags, "source.cpp", "-o", "host.so"], cwd=folder, check=True
    )
    return ctypes.CDLL(str(folder / "host.so"))
