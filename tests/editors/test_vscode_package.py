"""The extension compiles, and packages with all that its manifest names."""

import json
import os
import subprocess
import sys
import zipfile

import msgspec
import pytest

from tests.tools import ROOT, program
from warplens.lsp.settings import Settings

EXTENSION = ROOT / "editors" / "vscode"
MANIFEST = json.loads((EXTENSION / "package.json").read_text(encoding="utf-8"))


def test_manifest_offers_the_server_s_settings_with_their_defaults():
    offered = MANIFEST["contributes"]["configuration"]["properties"]
    for name, default in json.loads(msgspec.json.encode(Settings())).items():
        assert offered[f"warplens.{name}"]["default"] == default


def test_vsix_carries_the_wheel_and_the_grammars(tmp_path):
    node, npm = program("node"), program("npm")
    if not (EXTENSION / "node_modules").is_dir():
        pytest.skip("`npm ci` has not been run in editors/vscode")
    subprocess.run([npm, "run", "check"], cwd=EXTENSION, check=True)
    vsix = tmp_path / "warplens.vsix"
    subprocess.run(
        [node, EXTENSION / "package.mjs", vsix], env={**os.environ, "PYTHON": sys.executable}, check=True
    )
    names = {name.removeprefix("extension/") for name in zipfile.ZipFile(vsix).namelist()}
    named = [MANIFEST["main"], *(grammar["path"] for grammar in MANIFEST["contributes"]["grammars"])]
    assert {path.removeprefix("./") for path in named} <= names
    assert f"dist/warplens-{MANIFEST['version']}-py3-none-any.whl" in names
