"""The part of slurm/ingest.sh and slurm/postgres.sh that follows the site file.

sbatch reads a script's options before any of it runs, so they have to be written into it.
"""

import os
import re
import shlex
from pathlib import Path

from galpipe.cluster import ingest
from galpipe.cluster.admission import Admission, Misfit
from galpipe.cluster.site import PLACEMENT, Options, Site
from galpipe.cluster.submit import warning_signal
from galpipe.errors import GalpipeError

SCRIPTS = {"ingest": Path("slurm/ingest.sh"), "database": Path("slurm/postgres.sh")}
FIRST, LAST = "# >>> `galpipe init` writes these lines from the site file.\n", "# <<<\n"
SETTINGS = ("GALPIPE_RAW", "GALPIPE_WORK", "GALPIPE_SITE")
OWN_OPTIONS = ("job-name", "output", "open-mode", "dependency", "signal")  # which no site file changes
RENEW = "Run `galpipe init`, which writes the site file's settings into it."


def fitted(script: str, stage: str, site: Site) -> str | None:
    """A script's text with its marked lines written anew, and the rest kept. None if it has no such lines."""
    before, first, rest = script.partition(FIRST)
    _, last, after = rest.partition(LAST)
    if not (first and last):
        return None
    return "".join([before, FIRST, *(f"{line}\n" for line in _marked(stage, site)), LAST, after])


def commands(stage: str, site: Site) -> str:
    """What the script runs once it has started."""
    if stage == "ingest":
        return ingest.commands(site)
    return "\n".join([*site.setup, f'exec {site.python_command} -m galpipe database-job "$@"'])


def check_ingest_script(script: Path, admission: Admission) -> None:
    """Check the script as it stands, since the site file may have changed after it was written."""
    text = script.read_text()
    remedy = RENEW if FIRST in text else f"Delete it. Then: {RENEW}"
    written, wanted = _options(text), admission.site.options("ingest")
    try:
        admission.job("ingest")
        for key in PLACEMENT:
            if key in wanted and key not in written and not os.environ.get(f"SBATCH_{key.upper()}"):
                raise Misfit(key, f"It lacks the site file's {key}.", "")
        admission.job("ingest", written)
    except Misfit as error:
        raise Misfit(error.key, f"{script}: {error}", remedy) from error
    check_settings_reach(script)


def check_settings_reach(script: Path) -> None:
    """An ingest that does not get $GALPIPE_WORK would fill another folder, and leave this one's store as it was."""
    for name, line in _unexported().items():
        if script.is_file() and line not in script.read_text():
            raise GalpipeError(f"This site keeps ${name} from jobs ($SBATCH_EXPORT), and {script} lacks it. {RENEW}")


def _marked(stage: str, site: Site) -> list[str]:
    options = site.options(stage)
    if site.cluster:
        options["clusters"] = site.cluster
    if stage == "database":
        options["signal"] = f"B:{warning_signal(site.database.minutes)}"
    headers = [
        f"--{name}" if value is True else f"--{name}={shlex.quote(str(value))}" for name, value in options.items()
    ]
    # Python may need the setup lines to start. The job then reads them afresh, as they may have changed.
    setup = ["    {", *site.setup, "    } >&2"] if site.setup else []
    function = ["galpipe() (", *setup, f'    exec {site.python_command} -m galpipe "$@"', ")"]
    return [*(f"#SBATCH {header}" for header in headers), *_unexported().values(), *function]


def _unexported() -> dict[str, str]:
    """Shell lines for those of galpipe's variables that are set here, and that sbatch would not pass on."""
    exported = os.environ.get("SBATCH_EXPORT", "ALL").split(",")
    lost = [name for name in SETTINGS if name in os.environ and not {"ALL", name} & set(exported)]
    return {name: f"export {name}=${{{name}:-{shlex.quote(os.environ[name])}}}" for name in lost}


def _options(text: str) -> Options:
    """The long options in a script's #SBATCH lines."""
    options: Options = {}
    for line in re.findall(r"^#SBATCH +(.*)$", text, re.MULTILINE):
        for name, value in re.findall(r"--([a-z-]+)(?:[= ]('[^']*'|\"[^\"]*\"|[^\s#-]\S*))?", line):
            options[name] = value.strip("'\"") or True
    return {name: value for name, value in options.items() if name not in (*OWN_OPTIONS, "clusters")}
