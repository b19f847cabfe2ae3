"""Where everything lies in a work folder. docs/formats.md says what each file holds."""

from pathlib import Path


def store(work: Path) -> Path:
    return work / "store"


def manifest(work: Path) -> Path:
    return store(work) / "manifest.json"


def shards(work: Path, suite: str, set: str, z: float) -> Path:
    return store(work) / f"{suite}_{set}_z{z:.2f}"


def mock_catalogs(work: Path) -> Path:
    return work / "mock"


def job_record(work: Path) -> Path:
    return work / "job.json"


def launch_record(work: Path) -> Path:
    return work / "launch.json"


def launch_lock(work: Path) -> Path:
    return work / "launch.lock"


def logs(work: Path) -> Path:
    return work / "logs"


def launch_logs(work: Path, launch: str) -> Path:
    return logs(work) / launch


def launch_outcome(work: Path, launch: str) -> Path:
    return launch_logs(work, launch) / "outcome.json"


def job_outcome(work: Path, launch: str, stage: str, wave: int, job: str) -> Path:
    return launch_logs(work, launch) / stage / f"{wave}.{job}.json"


def shortfall(work: Path, launch: str) -> Path:
    return launch_logs(work, launch) / "shortfall.json"


def reported_ingest(work: Path, job: int) -> Path:
    """Present once a launch has been refused because this ingest job failed."""
    return logs(work) / "ingest" / f"{job}.reported"


def heartbeat(work: Path, launch: str) -> Path:
    """Touched while one process runs the whole campaign."""
    return launch_logs(work, launch) / "alive"


def probe(work: Path, name: str) -> Path:
    """The scratch work folder of `galpipe doctor --submit`."""
    return work / f"doctor-{name}"


def probe_findings(work: Path) -> Path:
    return work / "findings.json"


def database(work: Path) -> Path:
    return work / "database"


def database_address(work: Path) -> Path:
    """Present while the work folder's server runs."""
    return database(work) / "address.json"


def database_password(work: Path) -> Path:
    return database(work) / "password"


def study(work: Path, key: str) -> Path:
    return work / "studies" / key


def journal(work: Path) -> Path:
    return work / "studies" / "journal.log"


def owner(work: Path) -> Path:
    return work / "studies" / "owner.json"


def tallies(work: Path) -> Path:
    return work / "studies" / "tallies"


def model(work: Path, name: str) -> Path:
    return work / "models" / f"{name}.safetensors"


def results_record(work: Path) -> Path:
    return work / "results" / "campaign.json"


def study_results(work: Path, name: str) -> Path:
    return work / "results" / "studies" / name


def rankings(work: Path) -> Path:
    return work / "results" / "rankings"


def earlier(work: Path) -> Path:
    return work / "earlier"


def report(work: Path) -> Path:
    return work / "report"
