"""Where trials are kept: a journal file, or PostgreSQL with the journal as its archive."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar, cast
from zlib import crc32

import optuna
import sqlalchemy
import tenacity
from optuna.storages import BaseStorage, JournalStorage, RDBStorage
from optuna.storages.journal import JournalFileBackend
from optuna.trial import FrozenTrial

from galpipe import paths
from galpipe.errors import GalpipeError
from galpipe.locks import file_lock
from galpipe.search import server

Result = TypeVar("Result")

optuna.logging.set_verbosity(logging.ERROR)


class Unreachable(GalpipeError):
    pass


class _JournalFile(JournalFileBackend):
    """Optuna's, made to survive a writer that is killed or runs out of disk."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.lock = file_lock(path.with_suffix(".lock"))  # Optuna's own would outlive its holder
        super().__init__(str(path), lock_obj=cast(Any, self.lock))

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        with self.lock:
            with self.path.open("r+b") as file:
                file.seek(max(0, self.path.stat().st_size - 1))
                if file.read() not in (b"", b"\n"):  # half a line, which the next would run into
                    file.truncate(self.path.read_bytes().rfind(b"\n") + 1)
            super().append_logs(logs)


class Journal:
    """One file, for workers on one machine, and for reading studies when no server runs."""

    kind = "journal"

    def __init__(self, work: Path) -> None:
        self.work, self.path = work, paths.journal(work)

    @cached_property
    def backend(self) -> BaseStorage:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        return JournalStorage(_JournalFile(self.path))

    def lock(self, name: str) -> AbstractContextManager[Any]:
        return file_lock(self.path.with_name(f"{name}.lock"))

    def patiently(self, action: Callable[[], Result]) -> Result:
        return action()

    def open(self, key: str) -> optuna.Study:
        with self.lock(key):
            return _open(self.backend, key)

    def trials(self, key: str) -> list[FrozenTrial]:
        return _trials(self.backend, key) if self.path.exists() else []

    def archive(self, keys: Iterable[str]) -> None:
        """The journal is its own archive."""


class Database:
    """PostgreSQL. Every action waits out an outage, and finds the server again if it has moved."""

    kind = "postgresql"

    def __init__(self, work: Path, external: bool, patience: float, why_hopeless: Callable[[], str] = str) -> None:
        """`why_hopeless` is asked during an outage, and any answer ends the waiting."""
        self.why_hopeless = why_hopeless
        self.work, self.patience, self.journal = work, patience, Journal(work)
        self._options: dict[str, Any] = {"creator": partial(server.connect, work, external), "pool_pre_ping": True}
        self._locks = sqlalchemy.create_engine("postgresql+psycopg2://", **self._options)

    @cached_property
    def backend(self) -> BaseStorage:
        with self.lock("schema"):  # workers that meet an empty database would otherwise race to create it
            return RDBStorage("postgresql+psycopg2://", engine_kwargs=self._options)

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        with self._locks.begin() as connection:
            connection.execute(sqlalchemy.select(sqlalchemy.func.pg_advisory_xact_lock(crc32(name.encode()))))
            yield

    def patiently(self, action: Callable[[], Result]) -> Result:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_is_outage),
            wait=tenacity.wait_random_exponential(0.2, max=4),
            stop=tenacity.stop_after_delay(self.patience),
            before_sleep=lambda _: self._give_up_if_hopeless(),
        )
        try:
            return retrying(action)
        except tenacity.RetryError as error:
            cause = _outage(error.last_attempt.exception())
            raise Unreachable(
                f"The database did not answer for {self.patience:.0f} s: {' '.join(str(cause).split())}. "
                "Check it with `galpipe doctor`, and launch again."
            ) from None

    def _give_up_if_hopeless(self) -> None:
        if reason := self.why_hopeless():
            raise Unreachable(f"The database will not answer. {reason}")

    def open(self, key: str) -> optuna.Study:
        """The study, with any trials that only the journal has, as after a run on a laptop."""
        storage = self.backend
        with self.lock(key):
            study = _open(storage, key)
            _add_missing(study, self.journal.trials(key))
        return study

    def archive(self, keys: Iterable[str]) -> None:
        storage = self.backend
        with self.lock("archive"):  # one writer at a time, whatever file locks are worth across nodes
            for key in keys:
                _add_missing(_open(self.journal.backend, key), _trials(storage, key))


Storage = Journal | Database


def _open(storage: BaseStorage, key: str) -> optuna.Study:
    if key in optuna.get_all_study_names(storage):
        return optuna.load_study(study_name=key, storage=storage)
    return optuna.create_study(study_name=key, storage=storage, direction="minimize")


def _trials(storage: BaseStorage, key: str) -> list[FrozenTrial]:
    try:
        return storage.get_all_trials(storage.get_study_id_from_name(key), deepcopy=False)
    except KeyError:
        return []


def _add_missing(study: optuna.Study, trials: list[FrozenTrial]) -> None:
    def identity(trial: FrozenTrial) -> tuple[Any, Any]:
        return trial.user_attrs.get("origin"), trial.user_attrs.get("attempt")

    present = set(map(identity, study.get_trials(deepcopy=False)))
    study.add_trials(trial for trial in trials if trial.state.is_finished() and identity(trial) not in present)


def _outage(error: BaseException | None) -> BaseException | None:
    """The driver's error beneath Optuna's and SQLAlchemy's, if it means that the server cannot be reached."""
    import psycopg2

    while error and not isinstance(error, psycopg2.OperationalError | psycopg2.InterfaceError):
        error = error.__cause__ or error.__context__
    return error


def _is_outage(error: BaseException) -> bool:
    return isinstance(error, Exception) and _outage(error) is not None
