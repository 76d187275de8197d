import subprocess

import pytest

from tests.tools import program

# Each has private names that the other has too, and a copy of the same template.
COMMON = """#include <cstdio>
template <class T> __device__ __noinline__ T triple(T x) { return x * 3; }
static __device__ __noinline__ int own(int x) { return x + OWN; }
extern __shared__ int scratch[];
"""
FIRST = """#define OWN 100
#include "common.h"
extern __device__ int table[4];
extern __device__ int (*chosen)(int *, int);
extern "C" __global__ __launch_bounds__(64) void first(int *out, int at) {
  scratch[0] = 7;
  printf("first\\n");
  out[0] = own(table[1]) + triple(chosen(out, at));
}
int main() {
  int *buffer;
  return cudaMalloc(&buffer, 4);
}
"""
SECOND = """#define OWN 2000
#include "common.h"
__device__ int table[4] = {1, 2, 3, 4};
static __device__ __forceinline__ int fetch(int *from, int at) {
  return from[at];
}
__device__ int second(int *from, int at) {
  printf("second\\n");
  int fetched = fetch(from, at);
  return own(triple(fetched)) + scratch[0];
}
__device__ int (*chosen)(int *, int) = second;
__global__ void other(int *out) { *out = table[3]; }
"""


def _nvcc(folder, *arguments):
    subprocess.run([program("nvcc"), *arguments], cwd=folder, check=True)


@pytest.fixture(scope="session")
def nvcc():
    return _nvcc


@pytest.fixture(scope="session")
def separate(tmp_path_factory):
    """Builds a program of two files with `-rdc`, and gives its path."""
    folder = tmp_path_factory.mktemp("separate")
    for name, text in {"common.h": COMMON, "first.cu": FIRST, "second.cu": SECOND}.items():
        (folder / name).write_text(text)

    def build(flag):
        if not (output := folder / f"program{flag}").exists():
            _nvcc(folder, "-arch=sm_90", "-rdc=true", "-g", flag, "first.cu", "second.cu", "-o", output)
        return output

    return build
