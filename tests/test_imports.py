import ast
import graphlib
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

import galpipe
from tests.conftest import run

PACKAGE = Path(galpipe.__file__).parent
LAYERS = "launch cli cluster report plot analysis search campaign model nn dataset store tables catalog".split()  # noqa: SIM905
FILES = {".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path for path in PACKAGE.rglob("*.py")}


def imported(source, package):
    """galpipe's modules that the source names in any form of import, within functions too, for running or for types."""
    names = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            names |= {base, *(f"{base}.{alias.name}" for alias in node.names)}
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("import_module", "__import__")):
            names |= {argument.value for argument in node.args if isinstance(argument, ast.Constant)}
    homes = {f"galpipe.{name}": f"galpipe.{home}" for name, home in galpipe._HOMES.items()}
    return {homes.get(name, name) for name in names} & FILES.keys()


GRAPH = {name: imported(path.read_text(), name.rpartition(".")[0]) for name, path in FILES.items()}


def depth(module):
    """The package's own files, such as errors.py, lie under every layer."""
    layer = module.split(".")[1]
    return LAYERS.index(layer) if layer in LAYERS else len(LAYERS)


@pytest.mark.parametrize(
    "source",
    [
        "import galpipe.model.model as m",
        "from galpipe.model import model",
        "from ..model.model import Model",
        "from galpipe import Model",
        "def f():\n    importlib.import_module('galpipe.model.model')",
    ],
)
def test_every_form_of_import_is_seen(source):
    assert imported(source, "galpipe.store") == {"galpipe.model.model"}


def test_imports_run_down_the_layers():
    inner = {name: used for name, used in GRAPH.items() if name not in ("galpipe.__init__", "galpipe.__main__")}
    assert [(name, other) for name, used in inner.items() for other in used if depth(other) < depth(name)] == []


def test_no_files_import_each_other_in_a_circle():
    assert len(list(graphlib.TopologicalSorter(GRAPH).static_order())) == len(FILES)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("modules", "absent"),
    [
        ("galpipe.cli", {"torch", "pandas", "numpy"}),
        ("galpipe.store.ingest", {"torch", "pandas"}),
        ("galpipe.cluster.start", {"torch", "pandas", "optuna"}),
        ("galpipe.cluster.status", {"torch", "pandas", "optuna"}),
        ("galpipe.model.training, galpipe.model.adapt", {"optuna", "submitit", "xgboost", "mpi4py"}),
        (", ".join(name for name in FILES if name.startswith("galpipe.nn.")), {"pandas", "pydantic", "h5py", "psutil"}),
    ],
    ids=lambda value: str(value)[:25],
)
def test_heavy_libraries_load_only_where_needed(modules, absent):
    assert not absent & set(run(sys.executable, "-c", f"import sys, {modules}; print(*sys.modules)").split())


def test_the_version():
    assert run("galpipe", "--version") == f"galpipe {galpipe.__version__}\n"
