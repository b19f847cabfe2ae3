"""Following a page of the manual as its reader would."""

import os
import re
import shutil
import sys
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path

from galpipe.catalog.layout import table_path
from tests.catalog.nginx import serve
from tests.conftest import run

ROOT = Path(__file__).parents[1]
INTERPRETERS = {"sh": ("bash", "-ec"), "python": (sys.executable, "-c")}


def steps(page):
    """The command of each fenced block of shell or Python, in order. Blocks of Python in a row share their names."""
    blocks = re.findall(r"```(sh|python)\n(.*?)```", page, re.DOTALL)
    for language, group in groupby(blocks, key=lambda block: block[0]):
        codes = [code for _, code in group]
        for code in ["\n".join(codes)] if language == "python" else codes:
            yield (*INTERPRETERS[language], code)


def follow(name, folder, env=None):
    """Run a page of docs/ as it stands. Returns what each step printed."""
    page = (ROOT / "docs" / name).read_text(encoding="utf-8")
    return [run(*command, cwd=folder, env=env) for command in steps(page)]


@contextmanager
def camels_server(raw, set, simulations, home):
    """An environment in which `fetch` reaches a local server, whose tables list only the first few simulations."""
    root = home / "served"
    shutil.copytree(raw / "Parameters", root / "Parameters")
    (root / "FOF_Subfind").symlink_to(raw / "FOF_Subfind")
    for suite in (root / "Parameters").iterdir():
        table = root / table_path(suite.name, set)
        header, *rows = table.read_text().splitlines(keepends=True)
        table.write_text("".join([header, *rows[:simulations]]))
    with serve(root, home / "nginx") as nginx:
        yield os.environ | {"GALPIPE_URL": nginx.url()}
