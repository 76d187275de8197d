"""The folder that holds the stand-ins. They are generated once for each version of this package."""

import hashlib
import tempfile
from contextlib import suppress
from pathlib import Path

from ptxsim.cache import Cache
from ptxsim.cuda.standins.names import DRIVER, NUMBERS, OBJECT_LOADED, RUNTIMES, STUBS, Stub
from ptxsim.cuda.standins.protocol import IMPORTS, STUB_BYTES
from ptxsim.report import LaunchError

SONAMES = {DRIVER: "libcuda.so.1", **{version: f"libcudart.so.{version}" for version in RUNTIMES}}
_ENTER = "warplensEnter"


def _library(library: int) -> bytes:
    from ptxsim.cuda.standins.code import driver_code, runtime_code
    from ptxsim.cuda.standins.elf import shared_library

    own = [stub for stub in STUBS if stub.library == library]
    exports = {stub.name: STUB_BYTES * place for place, stub in enumerate(own)}
    if library != DRIVER:
        code = runtime_code([NUMBERS[stub] for stub in own])
        return shared_library(SONAMES[library], code, exports, [_ENTER], [SONAMES[DRIVER]], is_versioned=True)
    exports[_ENTER] = STUB_BYTES * len(STUBS)
    needed, start = ["libpthread.so.0", "libc.so.6"], STUB_BYTES * NUMBERS[Stub(OBJECT_LOADED, DRIVER)]
    return shared_library(SONAMES[DRIVER], driver_code(), exports, IMPORTS, needed, initializer=start)


def standin_folder() -> Path:
    sources = sorted(file for file in Path(__file__).parent.iterdir() if file.suffix in (".py", ".txt"))
    version = hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:16]
    try:
        folder = Cache("standins", version).folder()
        for library, name in SONAMES.items():
            if not (folder / name).exists():
                with tempfile.TemporaryDirectory(dir=folder) as scratch:
                    Path(scratch, name).write_bytes(_library(library))
                    Path(scratch, name).replace(folder / name)
        # Linkers and some programs ask for this name. A copy would be loaded as a second driver.
        with suppress(FileExistsError):
            (folder / "libcuda.so").symlink_to(SONAMES[DRIVER])
    except OSError as error:
        raise LaunchError(
            f"cannot write {error.filename}: {error.strerror}. Set WARPLENS_CACHE_DIR to another folder"
        ) from None
    return folder
