"""MongoDB, through PyMongo. A collection is a table of two columns, `_id` and `document`."""

import json
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from secrets import token_hex
from typing import Any, TypeVar
from urllib.parse import unquote

import pyarrow as pa
import pymongo
from bson.raw_bson import RawBSONDocument
from pymongo import errors
from pymongo.collection import Collection as MongoCollection
from pymongo.uri_parser import split_options

from gatekeeper.cdc.debezium.mongodb import DOCUMENT, SHAPE, id_text
from gatekeeper.databases.conditions import EVERY_ROW, Condition, Key, Ranked, all_of
from gatekeeper.databases.definitions import Description, is_lifted
from gatekeeper.databases.mongodb.cursors import BRACKETS
from gatekeeper.databases.mongodb.documents import batch_from, is_ambiguous, text_of
from gatekeeper.databases.mongodb.errors import UNAUTHORIZED, translated
from gatekeeper.databases.mongodb.fields import value_at, value_reader
from gatekeeper.databases.mongodb.filters import filter_of, within
from gatekeeper.databases.session import NoSuchTable, Relation, Session, Table
from gatekeeper.databases.values import arrow_type
from gatekeeper.databases.watchdog import Watchdog
from gatekeeper.logs import get_logger
from gatekeeper.model.columns import Column
from gatekeeper.model.errors import InputError

_BATCH_DOCUMENTS = 2_000
_SYSTEM = ("admin", "config", "local")
_DEFAULTS: dict[str, Any] = {
    "appname": "gatekeeper",
    # A write that a failover can still undo must not be exported.
    "readConcernLevel": "majority",
    # `retry_for` says how long to go on trying.
    "serverSelectionTimeoutMS": 5000,
}
_NO_SNAPSHOT = "MongoDB is not read in a snapshot"

_T = TypeVar("_T")
_log = get_logger(__name__)


class MongoSession(Session):
    dialect = None
    documents = (DOCUMENT,)

    def __init__(self, url: str) -> None:
        credentials, _, place = url.partition("://")[2].rpartition("@")
        address, _, options = place.partition("?")
        hosts, _, path = address.partition("/")
        self._server = f"MongoDB at {hosts}"
        # A URL's `/admin` says where its user is defined.
        self.database = None if path in ("", "admin") else unquote(path)
        self._tag = f"gatekeeper {token_hex(8)}"
        self._client = _client(url, credentials, options)
        self._watchdog = Watchdog(self._server, self._served, self._release, polls=True)
        self._warned: set[Relation] = set()
        try:
            self._call(lambda: self._ask_server("ping"))
        except BaseException:
            self.close()
            raise

    @contextmanager
    def holding(self, relation: Relation) -> Iterator[Description]:
        """It takes no lock: a collection's shape never changes, and a drop ends its cursors."""
        yield self.describe(relation)

    def snapshot(self, relations: Sequence[Relation]) -> AbstractContextManager[None]:
        raise InputError(_NO_SNAPSHOT)

    def rejoin(self) -> None:
        raise InputError(_NO_SNAPSHOT)

    def locate(self, pieces: Sequence[str]) -> Table:
        """A collection's name may have dots, and a database's may not."""
        if len(pieces) > 2:
            return Table(pieces[1], ".".join(pieces[2:]))
        return Table(pieces[0] if len(pieces) == 2 and not self.database else None, pieces[-1])

    def tables(self) -> list[Table]:
        def listed() -> list[Table]:
            every = [self.database] if self.database else self._client.list_database_names()
            return [
                Table(database, found["name"])
                for database in sorted(set(every) - set(_SYSTEM))
                for found in sorted(self._listed(database), key=lambda found: found["name"])
                if found["type"] != "view" and not found["name"].startswith("system.")
            ]

        return self._call(listed)

    def describe(self, relation: Relation) -> Description:
        collection = self._collection(relation)
        where = f"{self._server}: {collection.full_name}"
        match found := self._call(lambda: self._with_options(collection)):
            case []:
                # The list leaves out what this user may not read, and a read says so.
                self.require_readable(relation, None)
                raise NoSuchTable(f"{where} does not exist")
            case [{"type": kind}] if kind != "collection":
                raise InputError(f"{where} is a {kind}, in which `_id` need not be unique")
        collation = found[0].get("options", {}).get("collation")
        order = json.dumps(dict(collation), sort_keys=True) if collation else None
        return Description(SHAPE, has_fields=True, text_order=order)

    def require_readable(self, relation: Relation, columns: Sequence[Column] | None) -> None:
        self.has_rows(relation)

    def schema(self, columns: Sequence[Column], as_text: Collection[str] = ()) -> pa.Schema:
        for field in filter(is_lifted, columns):
            value_reader(field)  # It refuses a type that no field can be read as.
        return pa.schema((column.name, arrow_type(column.type)) for column in columns)

    def read(
        self,
        relation: Relation,
        columns: Sequence[Column],
        where: Condition,
        as_text: Collection[str] = (),
    ) -> Generator[pa.RecordBatch, None, None]:
        collection, schema = self._collection(relation), self.schema(columns)
        with closing(self._watchdog.each(self._stream(collection, where))) as stream:
            for data in filter(None, stream):
                try:
                    batch = batch_from(data, columns, schema)
                except ValueError:
                    raise InputError(
                        f"{collection.full_name} has a document that is not valid BSON, such as "
                        "one with text that is not UTF-8"
                    ) from None
                if relation not in self._warned and is_ambiguous(data):
                    self._warned.add(relation)
                    _log.warning(
                        "a field has a name such as $date, which readers will take for a type",
                        collection=collection.full_name,
                    )
                yield batch

    def count(self, relation: Relation, where: Condition = EVERY_ROW) -> int:
        collection = self._collection(relation)
        return self._call(lambda: collection.count_documents(filter_of(where), comment=self._tag))

    def has_rows(self, relation: Relation, where: Condition = EVERY_ROW, *, skip: int = 0) -> bool:
        return self._one(relation, "_id", where, skip=skip) is not None

    def first(
        self, relation: Relation, columns: Sequence[Column], where: Condition, *, skip: int = 0
    ) -> Key | None:
        (column,) = columns
        ranked = all_of(where, Ranked(column))
        return self._one(relation, column.name, ranked, skip=skip, sort=[(column.name, 1)])

    def last(self, relation: Relation, columns: Sequence[Column], where: Condition) -> Key | None:
        """Of the type that most of the documents have there, and not of the one that sorts last."""
        (column,), collection = columns, self._collection(relation)
        stages: list[dict[str, Any]] = [
            {"$match": filter_of(all_of(where, Ranked(column)))},
            {"$sortByCount": {"$type": f"${column.name}"}},
        ]
        found = self._call(lambda: list(collection.aggregate(stages, comment=self._tag)))
        counts = {each["_id"]: each["count"] for each in found}
        usual = max(BRACKETS, key=lambda bracket: sum(counts.get(t, 0) for t in bracket.types))
        ranked = all_of(where, within(column, usual))
        return self._one(relation, column.name, ranked, sort=[(column.name, -1)])

    def _one(self, relation: Relation, path: str, where: Condition, **options: Any) -> Key | None:
        collection, wanted = self._collection(relation), filter_of(where)
        options |= {"comment": self._tag, "allow_disk_use": True}
        found = self._call(lambda: collection.find_one(wanted, [path], **options))
        if found is None:
            return None
        return (id_text(value_at(json.loads(text_of(bytes(found.raw))), path)),)

    def _stream(
        self, collection: MongoCollection[RawBSONDocument], where: Condition
    ) -> Generator[Any, None, None]:
        options: dict[str, Any] = {"batch_size": _BATCH_DOCUMENTS, "comment": self._tag}
        with (
            translated(self._server),
            collection.find_raw_batches(filter_of(where), **options) as batches,
        ):
            yield from batches

    def _collection(self, relation: Relation) -> MongoCollection[RawBSONDocument]:
        if not isinstance(relation, Table):
            raise InputError("MongoDB takes no `query`")
        if not (database := relation.namespace or self.database):
            raise InputError(f"neither the URL nor the id names the database of {relation.name}")
        with translated(self._server):
            return self._client[database][relation.name]

    def _listed(self, database: str, **wanted: str) -> list[Mapping[str, Any]]:
        """With these options it takes no privilege but that to read the collections."""
        options: dict[str, Any] = {"nameOnly": True, "authorizedCollections": True}
        return list(self._client[database].list_collections(filter=wanted, **options))

    def _with_options(
        self, collection: MongoCollection[RawBSONDocument]
    ) -> list[Mapping[str, Any]]:
        """Its entry in the list. The role `read` shows its options, and `find` alone does not."""
        try:
            return list(collection.database.list_collections(filter={"name": collection.name}))
        except errors.OperationFailure as error:
            if error.code != UNAUTHORIZED:
                raise
            return self._listed(collection.database.name, name=collection.name)

    def _call(self, work: Callable[[], _T]) -> _T:
        with translated(self._server):
            return self._watchdog.call(work)

    def _ask_server(self, command: str, **arguments: Any) -> Any:
        """The member that the documents are read from, which need not be the primary."""
        preference = self._client.read_preference
        return self._client.admin.command(command, read_preference=preference, **arguments)

    def _operations(self) -> list[RawBSONDocument]:
        """A user may always see and end their own. A cursor's later batches keep its comment."""
        ours = {"$ownOps": True, "command.comment": self._tag}
        return list(self._ask_server("currentOp", **ours)["inprog"])

    def _served(self) -> bool | None:
        with translated(self._server):
            try:
                return bool(self._operations())
            except errors.OperationFailure:
                return None

    def _release(self) -> None:
        for operation in self._operations():
            self._ask_server("killOp", op=operation["opid"])

    def _disconnect(self) -> None:
        self._client.close()


def _client(url: str, credentials: str, options: str) -> pymongo.MongoClient[RawBSONDocument]:
    """It connects with its first command. The driver's complaints about a URL may quote it."""
    malformed = InputError(
        "the MongoDB URL is malformed, or has an option that PyMongo does not take; "
        "percent-encode its password and its options' values"
    )
    if set(credentials) & set("/?#@[]"):  # A piece of the password would be taken for the host.
        raise malformed
    try:
        given = {name.lower() for name in split_options(options)} if options else set()
        defaults = {name: value for name, value in _DEFAULTS.items() if name.lower() not in given}
        return pymongo.MongoClient(url, document_class=RawBSONDocument, connect=False, **defaults)
    except (errors.ConfigurationError, ValueError):
        raise malformed from None
    except OSError as error:
        raise InputError(f"a file in the MongoDB URL cannot be read: {error.strerror}") from None
