"""A real nginx on loopback, and catalogs laid out as Arepo writes them."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from tests.conftest import require

# Each first folder of a URL is the same tree, served with another habit.
CONFIG = """
daemon off; master_process off; pid nginx.pid; error_log error.log;
events {{}}
http {{
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    log_format brief '$status $body_bytes_sent $msec $uri';
    access_log access.log brief;
    server {{
        listen 127.0.0.1:{port};
        if (-f "{home}/answer-429") {{ return 429; }}
        if (-f "{home}/answer-503") {{ return 503; }}
        add_header Retry-After 1 always;
        location /plain/ {{ alias "{root}/"; }}
        location /single/ {{ alias "{root}/"; max_ranges 1; }}
        location /whole/ {{ alias "{root}/"; max_ranges 0; }}
        location /slow/ {{ alias "{root}/"; limit_rate 2m; }}
        location /slow-whole/ {{ alias "{root}/"; max_ranges 0; limit_rate 80m; }}
        location /private/ {{ return 403; }}
        location /login/ {{ alias "{root}/"; auth_basic CAMELS; auth_basic_user_file "{home}/users"; }}
    }}
}}
"""

# In Arepo's order, with the number of columns.
SUBHALO = """Len Mass Pos:3 Vel:3 LenType:6 MassType:6 CM:3 Spin:3 VelDisp Vmax VmaxRad HalfmassRad HalfmassRadType:6
MassInRad MassInHalfRad MassInMaxRad MassInRadType:6 MassInHalfRadType:6 MassInMaxRadType:6 IDMostbound:2 GrNr Parent
SFR SFRinRad SFRinHalfRad SFRinMaxRad GasMetallicity GasMetallicityHalfRad GasMetallicityMaxRad GasMetallicitySfr
GasMetallicitySfrWeighted StarMetallicity StarMetallicityHalfRad StarMetallicityMaxRad GasMetalFractions:10
GasMetalFractionsHalfRad:10 GasMetalFractionsMaxRad:10 GasMetalFractionsSfr:10 GasMetalFractionsSfrWeighted:10
StarMetalFractions:10 StarMetalFractionsHalfRad:10 StarMetalFractionsMaxRad:10 BHMass BHMdot WindMass
StellarPhotometrics:8 StellarPhotometricsRad StellarPhotometricsMassInRad BfldDisk BfldHalo"""


class Request(NamedTuple):
    status: int
    sent: int
    time: float
    path: str


@dataclass
class Nginx:
    home: Path
    root: Path
    port: int

    def url(self, habit="plain", login=""):
        return f"http://{login}127.0.0.1:{self.port}/{habit}"

    def start(self):
        program = shutil.which("nginx", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
        require(program, "nginx")
        (self.home / "nginx.conf").write_text(CONFIG.format(**vars(self)))
        (self.home / "users").write_text("ada:{PLAIN}s3cret/word\n")
        self.process = subprocess.Popen([program, "-p", self.home, "-c", "nginx.conf", "-e", "error.log"])
        wait_for((self.home / "nginx.pid").exists)

    def stop(self):
        self.process.kill()
        self.process.wait()
        (self.home / "nginx.pid").unlink()

    def requests(self, suffix=".hdf5"):
        rows = [line.split() for line in (self.home / "access.log").read_text().splitlines()]
        return [Request(int(a), int(b), float(c), path) for a, b, c, path in rows if path.endswith(suffix)]


@contextmanager
def serve(root, home):
    home.mkdir()
    with socket.create_server(("127.0.0.1", 0)) as free:
        nginx = Nginx(home, root, free.getsockname()[1])
    nginx.start()
    try:
        yield nginx
    finally:
        nginx.stop()


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def write_like_arepo(path, omega_m, subhalos=19_000, dtype="f4", **storage):
    """Synthetic values in a file of over 100 MB, most of it /IDs, with HDF5's nodes scattered among the fields."""
    path.parent.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(round(1e5 * omega_m))
    with h5py.File(path, "w") as file:
        header, groups, subhalo, ids, parameters = map(
            file.create_group, ["Header", "Group", "Subhalo", "IDs", "Parameters"]
        )
        header.attrs.update(Omega0=omega_m, Redshift=2.2e-16, HubbleParam=0.6711, NumFiles=1, BoxSize=25000.0)
        header.attrs.update(Nsubgroups_ThisFile=subhalos, Nsubgroups_Total=subhalos, Git_commit=np.bytes_("d203ec8"))
        parameters.attrs.update({f"Setting{number}": number for number in range(250)})
        for number in range(25):
            groups[f"GroupField{number}"] = np.zeros(subhalos, "f4")
        for name, _, columns in (field.partition(":") for field in SUBHALO.split()):
            values = random.lognormal(-4, 1, (subhalos, int(columns)) if columns else subhalos)
            subhalo.create_dataset(f"Subhalo{name}", data=values.astype(dtype), **storage)
        subhalo.create_dataset("SubhaloFlag", data=random.random(subhalos) > 0.01, **storage)
        ids.create_dataset("ID", (12_000_000,), "u8")[-1] = 1  # left as a hole, which takes no space on disk
