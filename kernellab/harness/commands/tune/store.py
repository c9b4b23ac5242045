"""Trials and winners in one SQLite file. Every write is its own transaction."""

from __future__ import annotations

import json
import os
import signal
import sqlite3
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import platformdirs

from kernellab.harness.commands.tune.fingerprint import code_digest, digest, rules_digest
from kernellab.harness.lab import Lab, Variant
from kernellab.harness.records import Machine, Outcome, Retiming, Row, Status, Trial
from kernellab.harness.records.storage import ResultsError
from kernellab.harness.records.stored_format import decode, encode
from kernellab.harness.records.tune import Contest

STORE_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"klab")
_MAX_ROWS = {"trials": 500_000, "finals": 20_000, "contests": 5_000}
_BUSY_TIMEOUT_S = 60
_KILLED = tuple(
    f"({signal.strsignal(number)})"
    for number in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
)
"""How a crash's message ends if a person, a batch system or a lack of memory ended the worker."""
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS trials (
    study TEXT, problem TEXT, config TEXT, timeout_s REAL, record TEXT,
    PRIMARY KEY (study, problem, config));
CREATE TABLE IF NOT EXISTS finals (
    study TEXT, problem TEXT, entrants TEXT, record TEXT, PRIMARY KEY (study, problem));
CREATE TABLE IF NOT EXISTS contests (
    lab TEXT, variant TEXT, device TEXT, digest TEXT, problem TEXT, record TEXT,
    PRIMARY KEY (lab, variant, device, digest, problem));
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {STORE_VERSION};
COMMIT;
"""

StorePath = str | os.PathLike[str] | None


def store_path(given: StorePath) -> Path:
    """The default follows XDG_DATA_HOME."""
    default = platformdirs.user_data_path("kernellab") / "tuning.sqlite"
    return default if given is None else Path(given).expanduser()


@dataclass(frozen=True)
class WinnerKey:
    """Where a variant's winners are kept."""

    lab: str
    variant: str
    machine: Machine
    digest: str
    """A hash of the variant's code and rules."""

    @classmethod
    def of(cls, lab: Lab, variant: Variant, machine: Machine) -> WinnerKey:
        version = digest((code_digest(lab, variant), rules_digest(lab, variant)))
        return cls(lab.name, variant.name, machine, version)

    def columns(self) -> dict[str, str]:
        # A winner outlives a new driver or compiler, though its trials do not.
        device = replace(self.machine, compiler="", driver="").summary()
        return {"lab": self.lab, "variant": self.variant, "device": device, "digest": self.digest}


class Store(AbstractContextManager["Store"]):
    """A study is one version of a variant on one machine; a problem is a workload or a check."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(path.absolute(), _BUSY_TIMEOUT_S, isolation_level=None)
        except (OSError, sqlite3.Error) as error:
            raise self._unusable(error) from None
        try:
            self._require_ours()
        except ResultsError:
            self._database.close()
            raise

    def __exit__(self, *_: object) -> None:
        self._database.close()

    def trials(self, study: str, problem: str, timeout_s: float) -> dict[str, Trial]:
        """Trials by config, but for those that were killed, or timed out and now get longer."""
        rows = self._select("config, timeout_s, record", "trials", study=study, problem=problem)
        found = ((config, had_s, self._read(Trial, record)) for config, had_s, record in rows)
        return {
            config: trial
            for config, had_s, trial in found
            if trial.outcome.status is not Status.TIMED_OUT or had_s >= timeout_s
            if not trial.outcome.message.endswith(_KILLED)
        }

    def add_trial(
        self, study: str, problem: str, config: str, timeout_s: float, trial: Trial
    ) -> None:
        self._replace("trials", study, problem, config, timeout_s, record=trial)

    def retiming(self, study: str, problem: str, entrants: str) -> Retiming | None:
        rows = self._select("record", "finals", study=study, problem=problem, entrants=entrants)
        return self._read(Retiming, rows[0][0]) if rows else None

    def add_retiming(self, study: str, problem: str, entrants: str, retiming: Retiming) -> None:
        self._replace("finals", study, problem, entrants, record=retiming)

    def forget(self, study: str, problem: str) -> None:
        for table in ("trials", "finals"):
            self._run(f"DELETE FROM {table} WHERE study = ? AND problem = ?", study, problem)

    def contests(self, winner_key: WinnerKey) -> list[Contest]:
        rows = self._select("record", "contests", **winner_key.columns())
        return [self._read(Contest, record) for (record,) in rows]

    def has_other_version(self, winner_key: WinnerKey) -> bool:
        columns = winner_key.columns()
        del columns["digest"]
        return bool(self._select("digest", "contests", **columns))

    def add_contest(self, winner_key: WinnerKey, problem: str, contest: Contest) -> None:
        """Store as much of a contest as a lookup needs."""
        rows = (
            Row(row.name, Outcome(row.outcome.status), row.config, row.timing)
            for row in contest.rows
        )
        thinned = replace(contest, rows=tuple(rows))
        self._replace("contests", *winner_key.columns().values(), problem, record=thinned)

    def trim(self) -> None:
        """Drop the oldest rows of each table that has outgrown its limit."""
        for table, max_rows in _MAX_ROWS.items():
            newest = f"SELECT rowid FROM {table} ORDER BY rowid DESC LIMIT 1 OFFSET ?"
            self._run(f"DELETE FROM {table} WHERE rowid <= ({newest})", max_rows)

    def _require_ours(self) -> None:
        ((owner, version, tables),) = self._run(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        )
        if not tables:
            try:
                self._database.executescript(_SCHEMA)
            except sqlite3.Error as error:
                raise self._unusable(error) from None
        elif owner != _APPLICATION_ID:
            raise self._unusable("it is another program's database")
        elif version > STORE_VERSION:
            raise self._unusable(
                f"a newer kernellab wrote it (format {version}; this one reads {STORE_VERSION})"
            )

    def _select(self, columns: str, table: str, **equal: str) -> list[Any]:
        where = " AND ".join(f"{name} = ?" for name in equal)
        query = f"SELECT {columns} FROM {table} WHERE {where} ORDER BY rowid"
        return self._run(query, *equal.values())

    def _replace(self, table: str, *values: object, record: object) -> None:
        marks = ", ".join("?" * (len(values) + 1))
        self._run(f"REPLACE INTO {table} VALUES ({marks})", *values, json.dumps(encode(record)))

    def _run(self, statement: str, *values: object) -> list[Any]:
        try:
            return self._database.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            raise self._unusable(error) from None

    def _read(self, kind: type, record: str) -> Any:
        try:
            return decode(kind, json.loads(record), self._path)
        except (TypeError, ValueError) as error:
            raise self._unusable(f"a record is damaged ({error})") from None

    def _unusable(self, cause: object) -> ResultsError:
        return ResultsError(
            f"cannot use {self._path} as the tuning store: {cause}. Name another with --store"
        )
