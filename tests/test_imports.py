import ast
import sys
from pathlib import Path

import pytest

import galpipe
from tests.conftest import run

LAYERS = ["cli", "cluster", "report", "analysis", "search", "model", "store", "catalog"]


@pytest.mark.parametrize("layer", LAYERS[1:])
def test_imports_run_down_the_layers(layer):
    above = tuple(f"galpipe.{name}" for name in LAYERS[: LAYERS.index(layer)])
    for path in (Path(galpipe.__file__).parent / layer).rglob("*.py"):
        modules = [node.module for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.ImportFrom)]
        assert not [module for module in modules if module.startswith(above)], path


@pytest.mark.parametrize(
    ("module", "absent"),
    [
        ("galpipe.cli", {"torch", "pandas", "numpy"}),
        ("galpipe.store.ingest", {"torch", "pandas"}),
        ("galpipe.cluster.start", {"torch", "pandas", "optuna"}),
        ("galpipe.cluster.status", {"torch", "pandas", "optuna"}),
        ("galpipe.model.training", {"optuna", "submitit", "xgboost", "mpi4py"}),
    ],
)
def test_heavy_libraries_load_only_where_needed(module, absent):
    assert not absent & set(run(sys.executable, "-c", f"import sys, {module}; print(*sys.modules)").split())
