"""The embedded registry's subjects and versions, by Confluent's rules."""

import hashlib
import json
import sqlite3
import uuid
from collections.abc import Sequence
from typing import Any, NamedTuple

from gatekeeper.model.errors import InputError
from gatekeeper.model.terms import Level
from gatekeeper.policy.levels import violations
from gatekeeper.registry.references import resolve
from gatekeeper.registry.rest import Reference, Rejected, Schema, parse_version
from gatekeeper.registry.settings import LEVEL, MODE, Settings
from gatekeeper.schemas.avro import graph as avro_schema
from gatekeeper.schemas.avro.validity import require_valid


class SubjectVersion(NamedTuple):
    """One version of a subject."""

    subject: str
    version: int
    id: int
    deleted: bool
    guid: str
    text: str
    refs: str

    @property
    def content(self) -> dict[str, Any]:
        """As the API shows a schema."""
        references = {"references": refs} if (refs := json.loads(self.refs)) else {}
        return {"schema": self.text, "schemaType": "AVRO", "guid": self.guid, **references}

    @property
    def entry(self) -> dict[str, Any]:
        """As the API shows a version."""
        return {"subject": self.subject, "version": self.version, "id": self.id, **self.content}


class Candidate(NamedTuple):
    """A schema that a request brings."""

    guid: str
    text: str
    refs: str
    parsed: avro_schema.Schema


class Versions:
    """Lives for one transaction. A soft-deleted version counts only where `deleted` says so."""

    def __init__(self, db: sqlite3.Connection, default_level: Level) -> None:
        self._db = db
        self.settings = Settings(db, default_level)

    def subjects(self, deleted: bool = False) -> list[str]:
        query = "SELECT DISTINCT subject FROM versions WHERE deleted <= ? ORDER BY subject"
        return [subject for (subject,) in self._db.execute(query, (deleted,))]

    def of(self, subject: str, deleted: bool = False) -> list[SubjectVersion]:
        """Oldest first; empty for an unknown subject."""
        return self._rows("subject = ? AND deleted <= ?", subject, deleted)

    def existing(self, subject: str, deleted: bool = False) -> list[SubjectVersion]:
        if rows := self.of(subject, deleted):
            return rows
        raise Rejected(404, 40401, f"the subject {subject!r} was not found")

    def version(self, subject: str, version: str, deleted: bool = False) -> SubjectVersion:
        number = parse_version(version)
        for row in reversed(self.existing(subject, deleted)):
            if number in (None, row.version):
                return row
        raise Rejected(404, 40402, f"the subject {subject!r} has no version {number}")

    def uses(self, kind: str, key: str) -> list[SubjectVersion]:
        """Every version that is the schema with this key; `kind` is `ids` or `guids`."""
        if rows := self._rows("id = ?" if kind == "ids" else "guid = ?", key.lower()):
            return rows
        raise Rejected(404, 40403, f"schema {key} was not found")

    def referrers(self, target: SubjectVersion) -> list[int]:
        wanted = (target.subject, target.version)
        return sorted(
            {
                row.id
                for row in self._rows("refs != '[]' AND NOT deleted")
                if wanted in ((ref["subject"], ref["version"]) for ref in json.loads(row.refs))
            }
        )

    def candidate(self, schema: Schema) -> Candidate:
        if not schema.is_avro:
            raise Rejected(422, 42201, "the embedded registry stores only Avro; set registry.url")
        try:
            parsed = self._parse(schema)
            require_valid(parsed)
        except InputError as error:
            raise Rejected(422, 42201, str(error)) from error
        except Rejected as missing:
            raise Rejected(422, 42201, f"a reference is missing: {missing.reason}") from missing
        # Spacing and the order of an object's members make no new schema; all else does.
        tree = json.loads(schema.text)
        refs = [reference.model_dump() for reference in schema.references or ()]
        digest = hashlib.sha256(json.dumps([tree, refs], sort_keys=True).encode()).digest()
        text = json.dumps(tree, separators=(",", ":"))
        return Candidate(str(uuid.UUID(bytes=digest[:16])), text, json.dumps(refs), parsed)

    def lookup(self, subject: str, new: Candidate, deleted: bool = False) -> SubjectVersion:
        for row in reversed(self.existing(subject, deleted)):
            if row.guid == new.guid:
                return row
        raise Rejected(404, 40403, f"the schema was not found under {subject!r}")

    def objections(
        self, subject: str, new: Candidate, earlier: Sequence[SubjectVersion]
    ) -> list[str]:
        """Why the subject's level does not let the schema follow these versions."""
        level = Level(self.settings.effective(LEVEL, subject))
        compared = earlier if level.transitive else earlier[-1:]
        old = [self._parse(Schema.model_validate(row.content)) for row in compared]
        return [
            f"{found.kind}: not {level} compatible with version {earlier[-found.age].version}:"
            f" {found.detail}"
            for found in violations(level, new.parsed, old)
        ]

    def register(self, subject: str, new: Candidate) -> SubjectVersion:
        every = self.of(subject, deleted=True)
        live = [row for row in every if not row.deleted]
        if known := [row for row in live if row.guid == new.guid]:
            return known[0]
        self.settings.require_writable(subject)
        if objections := self.objections(subject, new, live):
            raise Rejected(409, 409, f"incompatible with {subject!r}: {'; '.join(objections)}")
        self._db.execute(
            "INSERT OR IGNORE INTO schemas (guid, text, refs) VALUES (?, ?, ?)",
            (new.guid, new.text, new.refs),
        )
        self._db.execute(
            "INSERT INTO versions SELECT ?, ?, id, FALSE FROM schemas WHERE guid = ?",
            (subject, every[-1].version + 1 if every else 1, new.guid),
        )
        return self.lookup(subject, new)

    def delete_subject(self, subject: str, permanent: bool) -> list[int]:
        every = self.existing(subject, deleted=True)
        live = [row for row in every if not row.deleted]
        if permanent and live:
            raise Rejected(404, 40405, f"{subject!r} must be soft-deleted first")
        if not permanent and not live:
            raise Rejected(404, 40404, f"{subject!r} is soft-deleted already")
        deleted = [self._delete(row) for row in reversed(live or every)]
        if permanent:
            self.settings.unset(LEVEL, subject)
            self.settings.unset(MODE, subject)
        return deleted[::-1]

    def delete_version(self, subject: str, version: str, permanent: bool) -> int:
        # A soft delete of `latest` means the latest that is still live.
        row = self.version(subject, version, permanent or parse_version(version) is not None)
        if permanent and not row.deleted:
            raise Rejected(404, 40407, f"version {row.version} must be soft-deleted first")
        if not permanent and row.deleted:
            raise Rejected(404, 40406, f"version {row.version} is soft-deleted already")
        return self._delete(row)

    def _delete(self, row: SubjectVersion) -> int:
        """Softly, or for good if that is done already."""
        self.settings.require_writable(row.subject)
        if referrers := self.referrers(row):
            raise Rejected(422, 42206, f"schemas {referrers} refer to version {row.version}")
        change = "DELETE FROM versions" if row.deleted else "UPDATE versions SET deleted = 1"
        self._db.execute(f"{change} WHERE subject = ? AND version = ?", (row.subject, row.version))
        return row.version

    def standalone(self, schema: Schema) -> str:
        def fetch(reference: Reference, _: Schema) -> Schema:
            row = self.version(reference.subject, str(reference.version), deleted=True)
            return Schema.model_validate(row.content)

        return resolve(schema, fetch)

    def _parse(self, schema: Schema) -> avro_schema.Schema:
        return avro_schema.parse_schema(self.standalone(schema))

    def _rows(self, condition: str, *values: object) -> list[SubjectVersion]:
        query = (
            f"SELECT {', '.join(SubjectVersion._fields)} FROM versions JOIN schemas USING (id)"
            f" WHERE {condition} ORDER BY subject, version"
        )
        return [SubjectVersion(*row) for row in self._db.execute(query, values)]
