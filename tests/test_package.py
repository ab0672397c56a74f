import ast
import importlib
import subprocess
import sys

import pytest

from support import ROOT

LAYERS = ["triggers", "middleware", "offline"]


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_run_one_way(layer):
    nodes = [node for path in (ROOT / layer).rglob("*.py") for node in ast.walk(ast.parse(path.read_text()))]
    imported = [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
    imported += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    above = tuple(f"pairctx.{name}" for name in LAYERS[LAYERS.index(layer) + 1 :])
    assert imported and [name for name in imported if name.startswith(above)] == []


@pytest.mark.parametrize("layer", LAYERS)
def test_every_public_name_is_documented(layer):
    docs = "".join(path.read_text() for path in (ROOT / "docs").glob("*.md"))
    assert [name for name in importlib.import_module(f"pairctx.{layer}").__all__ if name not in docs] == []


def test_a_serving_process_loads_nothing_that_it_does_not_need(tmp_path):
    code = "import sys, pairctx.middleware, pairctx.triggers, pairctx.offline; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True)
    heavy = {"langchain", "numpy", "scipy", "sklearn", "matplotlib", "typer", "middleware"}
    assert heavy & set(loaded.stdout.split()) == set()
