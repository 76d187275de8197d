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
    entries = []
    for key, value in content.items():
        text = json.dumps(value)
        if key in ("args", "buffers") and value:
            text = "[\n" + ",\n".join(f"    {json.dumps(item)}" for item in value) + "\n  ]"
        entries.append(f'  "{key}": {text}')
    return "{\n" + ",\n".join(entries) + "\n}\n"
