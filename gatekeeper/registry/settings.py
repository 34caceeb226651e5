"""The embedded registry's levels and modes, each global or a subject's own."""

import sqlite3
from dataclasses import dataclass
from typing import Final

from gatekeeper.model.terms import Level
from gatekeeper.registry.rest import Rejected

GLOBAL: Final = ""


@dataclass(frozen=True)
class Setting:
    """One of the two, with the names and error codes that the API has for it."""

    written_as: str
    read_as: str
    values: tuple[str, ...]
    invalid_code: int
    unset_code: int


LEVEL = Setting("compatibility", "compatibilityLevel", tuple(Level), 42203, 40408)
MODE = Setting("mode", "mode", ("READWRITE", "READONLY"), 42204, 40409)


class Settings:
    def __init__(self, db: sqlite3.Connection, default_level: Level) -> None:
        self._db = db
        self._defaults = {LEVEL: default_level.value, MODE: "READWRITE"}

    def own(self, setting: Setting, subject: str) -> str | None:
        row = self._db.execute(
            "SELECT value FROM settings WHERE subject = ? AND name = ?",
            (subject, setting.written_as),
        ).fetchone()
        return row["value"] if row else None

    def effective(self, setting: Setting, subject: str) -> str:
        return self.own(setting, subject) or self.own(setting, GLOBAL) or self._defaults[setting]

    def set(self, setting: Setting, subject: str, value: object) -> str:
        name = str(value).upper()
        if name not in setting.values:
            expected = f"{setting.written_as} must be one of {', '.join(setting.values)}"
            raise Rejected(422, setting.invalid_code, expected)
        self._db.execute(
            "REPLACE INTO settings VALUES (?, ?, ?)", (subject, setting.written_as, name)
        )
        return name

    def unset(self, setting: Setting, subject: str) -> None:
        self._db.execute(
            "DELETE FROM settings WHERE subject = ? AND name = ?", (subject, setting.written_as)
        )

    def require_writable(self, subject: str) -> None:
        if self.effective(MODE, subject) == "READONLY":
            raise Rejected(422, 42205, f"the subject {subject!r} is in READONLY mode")
