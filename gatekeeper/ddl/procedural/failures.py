"""Whether a block's handler may run, where the catalog does not show that it must.

DDL that fits the catalog is taken to succeed, unless the rows or a view may stop it. So under
`WHEN others`, `ADD note text` is followed and `SET NOT NULL` is in doubt.
"""

from collections.abc import Iterator, Sequence, Set
from contextlib import contextmanager

from gatekeeper.ddl.catalog.change import Change, MayFail
from gatekeeper.ddl.catalog.records import Attribute, Other, Table
from gatekeeper.ddl.syntax.cursor import Cursor, keywords
from gatekeeper.ddl.syntax.grammar import named_tables, read_head
from gatekeeper.ddl.syntax.scripts import Statement
from gatekeeper.model.tables import Dialect
from gatekeeper.model.types import Decimal, Float, Int, Opaque, Sized, Type

FORESEEABLE = frozenset(
    f"{fault}_{what}"
    for fault in ("duplicate", "undefined")
    for what in ("column", "table", "object", "schema", "function")
) | {"invalid_table_definition"}
"""The errors that depend on the catalog alone."""

_FOR_A_VIEW = frozenset(("feature_not_supported", "dependent_objects_still_exist"))
_FOR_THE_ACCOUNT = frozenset(("insufficient_privilege", "wrong_object_type"))
_CHECKS_ROWS = keywords("UNIQUE CHECK REFERENCES EXCLUDE VALIDATE USING ATTACH GENERATED")
_CONSTRAINTS = keywords("CONSTRAINT PRIMARY UNIQUE FOREIGN CHECK EXCLUDE")
_MYSQL_INDEXES = keywords("INDEX KEY CONSTRAINT")
_EVALUATES = keywords("SELECT DEFAULT USING CHECK GENERATED")
_NEVER_FAIL = keywords("COMMENT SET PREPARE EXECUTE DEALLOCATE DO")


@contextmanager
def watching(change: Change, handled: Set[str]) -> Iterator[None]:
    """Undoes the block and raises if it fails, or may fail, with one of these errors."""
    start, catalog = len(change.followed), change.catalog
    caught = handled | (FORESEEABLE if "others" in handled else set())
    with change.catching(caught), change.atomically(), catalog.journal() as journal:
        yield
        statements = change.followed[start:]
        if handled - FORESEEABLE - _FOR_A_VIEW - _FOR_THE_ACCOUNT and (
            any(_may_fail(change, statement) for statement in statements)
            or any(old and new and _tightens(old, new) for old, new in catalog.tables_in(journal))
        ):
            raise MayFail("the rows may not fit")
        before = [old for old, _ in catalog.tables_in(journal) if old]
        names = {name for table in before for name in (table.key_name, *table.constraints)}
        unseen = "undefined_object" in caught and any(
            _opaque(new) - _opaque(old) for old, new in catalog.tables_in(journal)
        )
        if (
            unseen
            or any(_objects_error(change, statement, names) in caught for statement in statements)
            or handled & set(_probed(change, statements))
        ):
            raise MayFail("it names an object of which the catalog cannot tell")
        by_view = handled & (_FOR_A_VIEW | {"others"})
        if by_view and any(_view_may_object(change, statement) for statement in statements):
            raise MayFail("a view may depend on it")


def _may_fail(change: Change, statement: Statement) -> bool:
    cursor = Cursor(statement.tokens, change.dialect)
    verb, modifiers, kind = read_head(cursor)
    words = {token.key for token in statement.tokens}
    if (verb, kind) == ("CREATE", "TABLE"):
        return "SELECT" in words
    mysql = change.dialect is not Dialect.POSTGRES  # whose indexes we do not know
    if kind == "EXTENSION" or "UNIQUE" in modifiers or (mysql and words & _MYSQL_INDEXES):
        return True
    if not kind:
        return verb not in _NEVER_FAIL
    return kind != "INDEX" and any(map(_checks_rows, cursor.split()))


def _checks_rows(action: Cursor) -> bool:
    """A new column with no default is null in every row, which no index or reference refuses."""
    words = {token.key for token in action.tokens}
    action.until(("ADD",))
    column = action.take("ADD") and action.key not in _CONSTRAINTS
    null = column and words.isdisjoint(("DEFAULT", "CHECK", "GENERATED"))
    return not null and not words.isdisjoint(_CHECKS_ROWS)


def _objects_error(change: Change, statement: Statement, names: set[str | None]) -> str | None:
    """The error that it may raise over an index, a trigger or a constraint.

    `names` are the constraints that are known to be there, and it keeps them up to date.
    """
    cursor = Cursor(statement.tokens, change.dialect)
    verb, _, kind = read_head(cursor)
    if verb == "DROP" and kind != "TABLE" and not cursor.holds("IF", "EXISTS"):
        return "undefined_object"
    if "undefined_table" in change.caught and _refers_to_no_table(change, statement):
        return "undefined_table"
    while cursor.until(("CONSTRAINT",)) and cursor.take("CONSTRAINT") and not cursor.done:
        verb = cursor.peek(-2).key
        if verb in ("ADD", "DROP"):
            if_exists, name = cursor.take("IF", "EXISTS"), cursor.name()
            if not if_exists and (name in names) == (verb == "ADD"):
                return "duplicate_object" if verb == "ADD" else "undefined_object"
            (names.add if verb == "ADD" else names.discard)(name)
    return None


def _refers_to_no_table(change: Change, statement: Statement) -> bool:
    tokens = statement.tokens
    after = (tokens[n:] for n, token in enumerate(tokens, start=1) if token.key == "REFERENCES")
    ids = (change.scope.table(Cursor(rest, change.dialect).dotted()) for rest in after if rest)
    return statement.tokens[0].key in ("CREATE", "ALTER") and any(
        id_ and not change.catalog.has(Table, id_) for id_ in ids
    )


def _probed(change: Change, statements: Sequence[Statement]) -> Iterator[str]:
    """The errors that a block may be asking the server for, if its handler names them.

    `PERFORM note FROM t; EXCEPTION WHEN undefined_column THEN ALTER TABLE t ADD note text`
    """
    heads = [read_head(Cursor(statement.tokens, change.dialect)) for statement in statements]
    makes_a_table = any((verb, kind) == ("CREATE", "TABLE") for verb, _, kind in heads)
    for statement, (verb, _, kind) in zip(statements, heads, strict=True):
        words = {token.key for token in statement.tokens}
        if verb == "SELECT" and "INFORMATION_SCHEMA" not in words:
            yield from ("undefined_column", "undefined_table", "undefined_object")
        if words & _EVALUATES:
            yield "undefined_function"
        if (verb, kind) == ("CREATE", "INDEX") and "EXISTS" not in words and not makes_a_table:
            yield "duplicate_table"


def _opaque(table: Table | None) -> set[Type]:
    """Its types that the server may lack, as it may an extension's."""
    postgres = table and table.dialect is Dialect.POSTGRES
    return (
        {c.type for c in table.columns if isinstance(c.type, Opaque)}
        if table and postgres
        else set()
    )


def _tightens(before: Table, after: Table) -> bool:
    if before.unknown or after.unknown:
        return False
    if after.key and after.key != before.key and not before.key:
        return True
    return any(_refuses(before, before.find(column.name), column) for column in after.columns)


def _refuses(table: Table, old: Attribute | None, new: Attribute) -> bool:
    """Whether a row of the table as it was may not fit the column."""
    if not old:
        filled = new.default is not None or new.sequence or table.dialect is not Dialect.POSTGRES
        return new.nullable is False and not filled
    return (new.nullable is False and old.nullable is not False) or not _holds(old.type, new.type)


def _holds(old: Type | None, new: Type | None) -> bool:
    match old, new:
        case _, Sized("string", None):
            return True
        case Sized(kind, int(length)), Sized(new_kind, int(new_length)):
            return kind == new_kind and length <= new_length
        case Int(bits, signed), Int(new_bits, new_signed):
            return bits <= new_bits if signed == new_signed else new_signed and bits < new_bits
        case Int() | Decimal(), Decimal(None):
            return True
        case Decimal(int(digits), int(scale)), Decimal(int(new_digits), int(new_scale)):
            return scale <= new_scale and digits - scale <= new_digits - new_scale
        case Float(bits), Float(new_bits):
            return bits <= new_bits
    return old == new


def _view_may_object(change: Change, statement: Statement) -> bool:
    """PostgreSQL neither drops nor retypes what a view reads."""
    words = {token.key for token in statement.tokens}
    if change.dialect is not Dialect.POSTGRES or "CASCADE" in words or not words & {"DROP", "TYPE"}:
        return False
    names = (name[-1] for name in named_tables(Cursor(statement.tokens, change.dialect)))
    return any(name in v.reads for name in names for v in change.catalog.mentioning(Other, name))
