"""The PTX of each kind of image is what went into it."""

import mmap
import struct
import subprocess
from pathlib import Path

import pytest

import ptxsim
from ptxsim.sources.binaries.images import NoPtx, image_at, ptx_of
from tests.sources.test_linking import stored
from tests.tools import program, warplens


def kernel(target, value):
    return f""".version 8.8\n.target sm_{target}\n.address_size 64
.visible .entry k(.param .u64 out) {{
.reg .b64 a;
ld.param.u64 a, [out];
st.u32 [a], {value};
}}
"""


@pytest.fixture
def cubin(tmp_path):
    def assemble(value, *flags):
        (tmp_path / "k.ptx").write_text(kernel(90, value))
        command = [program("ptxas", (13, 0)), "-arch=sm_90", *flags, "k.ptx", "-o", "k.cubin"]
        subprocess.run(command, cwd=tmp_path, check=True)
        return (tmp_path / "k.cubin").read_bytes()

    return assemble


@pytest.fixture
def fatbin(tmp_path):
    """Each target's kernel stores its place in the list."""

    def pack(targets, *flags):
        for number, target in enumerate(targets):
            (tmp_path / f"{target}.ptx").write_text(kernel(target, number))
        images = [f"--image3=kind=ptx,sm={target},file={target}.ptx" for target in targets]
        command = [program("fatbinary"), "--64", "--create=k.fatbin", *images, *flags]
        subprocess.run(command, cwd=tmp_path, check=True)
        return (tmp_path / "k.fatbin").read_bytes()

    return pack


def memory(*parts):
    """Each part ends its page, and the next page is not there. Gives a reader, and where the parts are."""
    starts = [(number + 1 << 24) - len(part) for number, part in enumerate(parts)]

    def read(address, size):
        part, start = parts[address >> 24], starts[address >> 24]
        assert start - start % mmap.PAGESIZE <= start <= address <= address + size <= start + len(part)
        return part[address - start :][:size]

    return read, starts


@pytest.mark.parametrize("mode", ["none", "speed", "size"])
def test_compression(fatbin, mode):
    assert stored(ptx_of(fatbin(["80", "90"], f"--compress-mode={mode}")), "k") == 1


@pytest.mark.parametrize(("targets", "best"), [("75 80 100", 1), ("90a 90", 0), ("80 90 100f", 1)])
def test_the_best_target(fatbin, targets, best):
    assert stored(ptx_of(fatbin(targets.split())), "k") == best


def test_only_later_targets(fatbin, tmp_path):
    with pytest.raises(NoPtx, match=r"only code for compute_100, compute_120.*-arch=sm_90"):
        ptx_of(fatbin(["100", "120"]))
    assert ".target sm_100" in warplens("ptx", tmp_path / "k.fatbin").stdout


def test_cubins(cubin, fatbin, tmp_path):
    in_fatbin = "--image3=kind=elf,sm=90,file=k.cubin"
    assert stored(ptx_of(cubin(5, "-lineinfo")), "k") == stored(ptx_of(fatbin(["100"], in_fatbin)), "k") == 5
    image = cubin(6)
    for bare in (image, fatbin([], in_fatbin)):
        with pytest.raises(NoPtx, match="only PTX can be simulated"):
            ptx_of(bare)
    for value in (5, 6, 7):
        (folder := tmp_path / "cache" / str(value)).mkdir(parents=True)
        (folder / "k.cubin").write_bytes(cubin(value))
        (folder / "k.ptx").write_text(kernel(90, value))
    assert ptx_of(image, cubin_folders=[tmp_path / "cache"]) == kernel(90, 6)


def test_an_image_in_memory_is_read_to_its_end_and_no_further(cubin, fatbin):
    text = (kernel(90, 1) + " " * 9000).encode()
    for image in (cubin(1), fatbin(["90"]), text + b"\0"):
        read, [start] = memory(image)
        assert image_at(read, start) == [text if image.startswith(text) else image]


def test_wrappers(fatbin):
    images = [fatbin(["90"]), fatbin(["80"])]
    _, [first, second, objects] = memory(*images, bytes(24))
    wrappers = [struct.pack("<IIQQ", 0x466243B1, version, first, objects) for version in (1, 2)]
    read, starts = memory(*images, struct.pack("<3Q", first, second, 0), *wrappers)
    assert [image_at(read, start) for start in starts[-2:]] == [images[:1], images]


def test_damage_is_refused_or_harmless(cubin, fatbin):
    for image in (cubin(1, "-lineinfo"), fatbin(["90"]), fatbin(["90"], "--compress-mode=speed")):
        for at in range(0, len(image), 3):
            for damaged in (image[:at], image[:at] + b"\xff" + image[at + 1 :]):
                try:
                    assert isinstance(ptx_of(damaged), str)
                except ptxsim.LaunchError as error:
                    assert "the module" in str(error)


def test_a_program_with_no_kernels(nvcc, tmp_path):
    (tmp_path / "main.cpp").write_text("int main() {}")
    nvcc(tmp_path, "main.cpp", "-o", "main")
    assert "has no device code" in warplens("ptx", tmp_path / "main").stderr


def test_objects_and_libraries(nvcc, tmp_path):
    for value in (1, 2):
        source = f"static __global__ void k(int *o) {{ *o = {value}; }} void f{value}() {{ k<<<1, 1>>>(0); }}"
        (tmp_path / f"k{value}.cu").write_text(source)
    nvcc(tmp_path, "-c", "-Xcompiler=-fPIC", "k1.cu", "k2.cu")
    nvcc(tmp_path, "-lib", "k1.o", "k2.o", "-o", "k.a")
    nvcc(tmp_path, "-shared", "k1.o", "k2.o", "-o", "k.so")
    for name, values in {"k2.o": [2], "k.a": [1, 2], "k.so": [1, 2]}.items():
        text = warplens("ptx", tmp_path / name).stdout
        assert [stored(text, one) for one in ptxsim.loads(text).kernels] == values


@pytest.mark.parametrize(
    ("file", "complaint"),
    [("/bin/sh", "no device code"), (__file__ + "x", "No such"), (Path(pytest.__file__), "not PTX")],
)
def test_other_files(file, complaint):
    finished = warplens("ptx", file)
    assert (finished.returncode, finished.stdout) == (2, "")
    assert complaint in finished.stderr
