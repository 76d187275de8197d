"""This folder comes first in the program's PYTHONPATH, so each Python that it starts runs this file."""

import importlib.machinery
import importlib.util
import sys
from pathlib import Path

_HERE = Path(__file__).parent


def _load_hooks() -> None:
    """Under a name of their own, since the program's Python need not have warplens."""
    spec = importlib.util.spec_from_file_location("_warplens", str(_HERE.parent / "hooks" / "__init__.py"))
    assert spec and spec.loader
    hooks = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(hooks)
    hooks.install()


sys.path[:] = [folder for folder in sys.path if Path(folder) != _HERE]
_load_hooks()

# The user's own, which this one hid, takes its place.
if importlib.machinery.PathFinder.find_spec(__name__):
    del sys.modules[__name__]
    importlib.import_module(__name__)
