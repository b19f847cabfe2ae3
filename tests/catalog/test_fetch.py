import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from galpipe.catalog import layout
from galpipe.catalog.parameters import read_table
from galpipe.catalog.remote import mirror as mirror_module
from galpipe.catalog.remote.mirror import Mirror
from galpipe.catalog.remote.partial import PartialFile
from galpipe.catalog.remote.slim import FIELDS, fetch_slim
from galpipe.catalog.subfind import read_catalog
from galpipe.cli.fetch import fetch
from galpipe.dataset.sources import load
from galpipe.errors import GalpipeError
from tests.catalog.nginx import serve, wait_for, write_like_arepo
from tests.conftest import run

OMEGA_M = [0.1, 0.2, 0.3, 0.35, 0.4, 0.45, 0.5]
STORAGE = [{}, {"compression": "gzip", "shuffle": True}, {"chunks": True, "dtype": "f8"}]


def catalog(number, snapshot=90):
    return layout.catalog_path("Astrid", "LH", f"LH_{number}", snapshot)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """LH_0 to LH_2 are whole, LH_3 is a web page, LH_4 is truncated, and the rest are absent."""
    root = tmp_path_factory.mktemp("server")
    for number, storage in enumerate(STORAGE):
        write_like_arepo(root / catalog(number), OMEGA_M[number], **storage)
    with (root / catalog(0)).open("rb") as whole:
        for number, content in {3: b"<html>Sign in</html>", 4: whole.read(100_000)}.items():
            (root / catalog(number)).parent.mkdir()
            (root / catalog(number)).write_bytes(content)
    rows = "".join(f"LH_{number} {omega_m} 0.8 1 1 1 1 {number}\n" for number, omega_m in enumerate(OMEGA_M))
    for suite, text in {
        "Astrid": f"#Name Omega_m sigma_8 A_SN1 A_AGN1 A_SN2 A_AGN2 seed\n{rows}",
        "SIMBA": "<p>",
    }.items():
        (root / "Parameters" / suite).mkdir(parents=True)
        (root / layout.table_path(suite, "LH")).write_text(text)
    return root


@pytest.fixture
def nginx(root, tmp_path, monkeypatch):
    monkeypatch.setattr(mirror_module, "FIRST_WAIT", 0.02)
    with serve(root, tmp_path / "nginx") as nginx:
        yield nginx


@pytest.fixture
def raw(tmp_path):
    return tmp_path / "my data"


def assert_same_galaxies(slim, full):
    found, expected = (read_catalog(path, 5e8, whole=False) for path in (slim, full))
    np.testing.assert_equal(vars(found), vars(expected))


def assert_frugal(nginx, path):
    with h5py.File(nginx.root / path) as full:
        needed = sum(full[name].id.get_storage_size() for name in FIELDS if name in full)
    wait_for(lambda: sum(request.sent for request in nginx.requests(str(path))) >= needed)
    requests = nginx.requests(str(path))
    assert len(requests) <= 25
    assert sum(request.sent for request in requests) <= 1.5 * needed


@pytest.mark.slow
def test_fetch_moves_little_more_than_the_fields_and_ingest_finds_the_same_galaxies(nginx, raw, tmp_path):
    said = run("galpipe", "fetch", raw, "--suite", "astrid", "--sims", "0-2", "--url", nginx.url())
    assert "3 catalogs to fetch" in said and "about 8." in said
    for number in range(3):
        assert (nginx.root / catalog(number)).stat().st_size > 100e6
        assert_frugal(nginx, catalog(number))
    run("galpipe", "ingest", raw, "--work", tmp_path / "slim")
    run("galpipe", "ingest", nginx.root, "--work", tmp_path / "full", "--skip-bad")
    slim, full = (load(tmp_path / work, "Astrid") for work in ("slim", "full"))
    assert len(full) > 5000 and slim.equals(full)


@pytest.mark.parametrize("name", ["TNG100-2_fof_subhalo_tab_099.1.hdf5", "TNG100-2_fof_subhalo_tab_099.16.hdf5"])
def test_files_that_arepo_wrote(real_data, tmp_path, name):
    with serve(real_data / "tng100", tmp_path / "nginx") as nginx:
        fetch_slim(Mirror(nginx.url()), name, tmp_path / name)
        assert_frugal(nginx, name)
    assert_same_galaxies(tmp_path / name, nginx.root / name)
    with h5py.File(tmp_path / name) as slim, h5py.File(nginx.root / name) as full:
        for field in (
            "Subhalo/SubhaloStellarPhotometrics",
            "Subhalo/SubhaloGrNr",
            "Group/GroupFirstSub",
            "Group/Group_M_Crit200",
        ):
            np.testing.assert_array_equal(slim[field], full[field])


@pytest.mark.parametrize("habit", ["single", "whole"])
@pytest.mark.slow
def test_a_server_with_one_range_a_request_or_none(nginx, raw, habit):
    fetch("Astrid", raw, sims="0-1", url=nginx.url(habit))
    for number in range(2):
        assert_same_galaxies(raw / catalog(number), nginx.root / catalog(number))
        assert (raw / catalog(number)).stat().st_size < 2.9e6  # 141 bytes for each of 19,000 subhalos, and its header
    if habit == "whole":
        assert len(nginx.requests()) == 2


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.slow
def test_a_busy_server_is_left_alone_for_as_long_as_it_asks(nginx, raw, status):
    busy = nginx.home / f"answer-{status}"
    busy.touch()
    fetch_slim(Mirror(nginx.url(), notify=lambda _: busy.unlink()), str(catalog(0)), raw / "slim.hdf5")
    refused, answered, *_ = nginx.requests()
    assert (refused.status, answered.status) == (status, 206)
    assert answered.time - refused.time > 0.9  # Retry-After is 1 s, and the back-off alone far less
    assert_same_galaxies(raw / "slim.hdf5", nginx.root / catalog(0))


@pytest.mark.parametrize(("habit", "least", "most"), [("slow", 5.3e6, 5.9e6), ("slow-whole", 124e6, 250e6)])
@pytest.mark.slow
def test_a_dropped_connection_goes_on_where_it_broke_or_without_ranges_starts_again(nginx, raw, habit, least, most):
    notes = []
    server = Mirror(nginx.url(habit), notes.append)
    with ThreadPoolExecutor() as pool:
        fetching = pool.submit(fetch_slim, server, str(catalog(2)), raw / "slim.hdf5")
        wait_for(lambda: server.received > 1e6)
        nginx.stop()
        nginx.start()
        fetching.result()
    assert "trying again" in notes[0] and least < server.received < most
    assert_same_galaxies(raw / "slim.hdf5", nginx.root / catalog(2))


@pytest.mark.slow
def test_a_server_that_stays_busy_ends_the_run_with_the_cause(nginx, raw, monkeypatch):
    monkeypatch.setattr(mirror_module, "ATTEMPTS", 2)
    (nginx.home / "answer-503").touch()
    with pytest.raises(GalpipeError, match=r"503.*repeat the command"):
        fetch("Astrid", raw, url=nginx.url())


@pytest.mark.slow
def test_ctrl_c_leaves_only_whole_files_and_the_same_command_resumes(nginx, raw):
    command = ["galpipe", "fetch", raw, "--suite", "Astrid", "--sims", "0,2", "--url", nginx.url("slow")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        wait_for(lambda: nginx.requests(str(catalog(2))))
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=20)[0] and process.returncode == 130
    assert [path for path in (raw / "FOF_Subfind").rglob("*") if path.is_file()] == [raw / catalog(0)]
    asked = nginx.requests(str(catalog(0)))
    fetch("Astrid", raw, sims="0,2", url=nginx.url())
    assert nginx.requests(str(catalog(0))) == asked
    assert_same_galaxies(raw / catalog(2), nginx.root / catalog(2))


def test_catalogs_that_the_server_cannot_give_are_listed_and_the_rest_kept(nginx, raw):
    with pytest.raises(GalpipeError, match=r"(?s)3 of the.*LH_3.*not a whole.*LH_4.*truncated.*LH_5.*404"):
        fetch("Astrid", raw, sims="1,3-5", url=nginx.url())
    assert list(raw.rglob("*.hdf5")) == [raw / catalog(1)]


@pytest.mark.parametrize(
    ("habit", "options", "message"),
    [
        ("private", {}, "403.*Astrid is private"),
        *(
            ("plain", {"suite": suite}, f"{suite} is private. Ask for it with the form at")
            for suite in ("Magneticum", "Ramses", "CROCODILE", "Obsidian", "Enzo")
        ),
        ("plain", {"suite": "Swift-EAGLE"}, "no LH set of Swift-EAGLE"),
        ("plain", {"set": "CV"}, "no CV set of Astrid"),
        ("plain", {"suite": "SIMBA"}, "is not a parameter table"),
        ("plain", {"suite": "../up"}, "not a suite"),
        ("plain", {"z": [2.0]}, "groups_044.*snapshot at z = 2 is missing"),
        ("plain", {"z": [30.0]}, "no snapshot within"),
        ("plain", {"sims": "50-60"}, "which are 0-6"),
    ],
)
def test_what_the_server_lacks_gets_a_message(nginx, raw, habit, options, message):
    with pytest.raises(GalpipeError, match=message):
        fetch(**{"suite": "Astrid", "raw": raw, "url": nginx.url(habit)} | options)
    assert not list(raw.rglob("*.hdf5")) and not list(raw.rglob("*SIMBA*.txt"))


@pytest.mark.slow
def test_several_redshifts_follow_one_flag(nginx, raw):
    options = ["--suite", "Astrid", "--z", 0, 2, "--z", 3, "--sims", 0, "--url", nginx.url()]
    said = run("galpipe", "fetch", raw, *options, status=1)
    assert "z = 0, 2, 3.01" in said and "z = 2 is missing" in said
    assert (raw / catalog(0)).exists()


def test_a_password_is_used_but_never_shown(nginx, raw, capsys):
    fetch("Astrid", raw, sims="0", url=nginx.url("login", "ada:s3cret%2Fword@"))
    shown = [capsys.readouterr().out, (raw / catalog(0)).read_bytes().decode("latin-1")]
    for login, message in [("ada:s3cret@", "401"), ("ada:s3cret/word@", "%2F")]:
        with pytest.raises(GalpipeError, match=message) as refusal:
            fetch("Astrid", raw, sims="1", url=nginx.url("login", login))
        shown += [str(refusal.value), capsys.readouterr().out]
    assert not any("s3cret" in text for text in shown)


def test_a_table_without_a_header_comes_with_the_file_that_names_its_columns(real_data, raw, tmp_path):
    table, info = layout.table_path("IllustrisTNG", "SB28"), layout.info_path("IllustrisTNG", "SB28")
    (tmp_path / table).parent.mkdir(parents=True)
    for path in (table, info):
        shutil.copyfile(real_data / "params" / path.name, tmp_path / path)
    write_like_arepo(tmp_path / layout.catalog_path("IllustrisTNG", "SB28", "SB28_1", 90), 0.17243, subhalos=10)
    with serve(tmp_path, tmp_path / "nginx") as nginx:
        fetch("IllustrisTNG", raw, set="SB28", sims="1", url=nginx.url())
    assert read_table(raw / table).omega_m(1) == 0.17243


spans = st.lists(st.tuples(st.integers(0, 40), st.integers(1, 9)).map(lambda span: (span[0], sum(span))))


@given(spans, spans)
def test_the_gaps_are_exactly_the_wanted_bytes_that_have_not_arrived(held, wanted):
    def positions(spans):
        return [position for span in spans for position in range(*span)]

    with PartialFile() as file:
        file.expect(45, "first edition")
        for start, stop in held:
            file.store(start, bytes(stop - start))
        within = set(positions(wanted)) & set(range(45))
        assert positions(file.gaps(wanted)) == sorted(within - set(positions(held)))
        file.expect(45, "second edition")
        assert positions(file.gaps(wanted)) == sorted(within)
