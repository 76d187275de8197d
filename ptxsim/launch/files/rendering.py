"""A launch file's text, with one argument on each line."""

import json
import os
from pathlib import Path
from typing import Any


def relative_path(path: Path, folder: Path) -> str:
    try:
        return Path(os.path.relpath(path.parent.resolve() / path.name, folder.resolve())).as_posix()
    except ValueError:  # on another drive
        return path.absolute().as_posix()


def render(content: dict[str, Any]) -> str:
    """Leaves out the keys that have no value."""
    entries = []
    for key, value in content.items():
        if value in (None, [], {}):
            continue
        text = json.dumps(value)
        if key in ("args", "buffers"):
            text = "[\n" + ",\n".join(f"    {json.dumps(item)}" for item in value) + "\n  ]"
        entries.append(f'  "{key}": {text}')
    return "{\n" + ",\n".join(entries) + "\n}\n"
