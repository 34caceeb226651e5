"""Reads MySQL's ALTER TABLE into the lists that the server makes of it."""

from dataclasses import dataclass, field

from gatekeeper.ddl.catalog.records import check_width
from gatekeeper.ddl.mysql.definitions import (
    ACTION_WORDS,
    Definition,
    at_constraint,
    read_column,
    read_constraint,
    read_default,
)
from gatekeeper.ddl.mysql.keys import Periods
from gatekeeper.ddl.mysql.options import Options, read_options
from gatekeeper.ddl.syntax.cursor import Cursor, Name, keywords
from gatekeeper.ddl.types.mysql import read_charset

_NOT_COLUMNS = keywords("INDEX KEY FOREIGN CHECK CONSTRAINT")
_QUIET = keywords("FORCE ENABLE DISABLE SECONDARY_LOAD SECONDARY_UNLOAD CACHE NOCACHE")
_QUIET_PHRASES = (
    ("WITH", "VALIDATION"),
    ("WITHOUT", "VALIDATION"),
    ("UPGRADE", "PARTITIONING"),
    ("REMOVE", "TTL"),
    ("READ", "ONLY"),
    ("READ", "WRITE"),
    ("ADD", "STATS_EXTENDED"),
    ("DROP", "STATS_EXTENDED"),
)
_LAST_CLAUSES = (
    ("PARTITION",),
    ("REMOVE", "PARTITIONING"),
    ("ORDER", "BY"),
    ("COMPACT",),
    ("SET", "TIFLASH"),
    ("SET", "HYPO", "TIFLASH"),
    ("MERGE", "FIRST", "PARTITION"),
    ("SPLIT", "MAXVALUE", "PARTITION"),
)
"""Beside every `VERB PARTITION`. No action follows these, and their lists have their own commas."""
_REMOVING = keywords("DROP TRUNCATE DISCARD EXCHANGE CONVERT FIRST")
"""Of partitions. TiDB's `FIRST PARTITION LESS THAN` drops those before it."""
_ADDING = keywords("IMPORT EXCHANGE")


@dataclass(slots=True)
class Redefinition:
    """ADD, MODIFY or CHANGE."""

    old: str | None
    """None for a column that is added."""
    definition: Definition
    conditional: bool
    first: bool = False
    after: str | None = None


@dataclass(slots=True)
class Alteration:
    definitions: list[Redefinition] = field(default_factory=list)
    drops: list[str] = field(default_factory=list)
    renames: dict[str, str] = field(default_factory=dict)
    defaults: dict[str, Cursor | None] = field(default_factory=dict)
    conditional: set[str] = field(default_factory=set)
    """The lower-case names in the three above that came with IF EXISTS."""
    drop_key: bool = False
    key: list[str] | None = None
    periods: Periods = field(default_factory=dict)
    invisible: dict[str, bool] = field(default_factory=dict)
    options: Options = field(default_factory=Options)
    convert_to: str | None = None
    new_name: Name | None = None
    removes_rows: bool = False
    adds_rows: bool = False
    exchanged: Name | None = None
    split_off: Name | None = None
    """The table that a partition becomes."""
    absorbed: Name | None = None
    """The table that becomes a partition."""

    @property
    def affects_columns(self) -> bool:
        lists = (self.definitions, self.drops, self.renames, self.defaults, self.periods)
        return any((*lists, self.drop_key, self.key, self.convert_to))

    @property
    def affects_later_statements(self) -> bool:
        options = self.options
        return bool(options.charset or self.invisible) or options.versioned is not None


def read_alteration(cursor: Cursor) -> Alteration:
    plan = Alteration()
    if cursor.done:
        raise cursor.unexpected("an action")  # the server allows it, but it is a cut-off text
    while not cursor.done:
        of_partitions = cursor.peek(1).key == "PARTITION" and cursor.peek(2).key != "BY"
        if of_partitions or any(cursor.at(*clause) for clause in _LAST_CLAUSES):
            _read_last_clause(cursor, plan)
        else:
            start = cursor.index
            action = cursor.until((",", "PARTITION", "REMOVE"))
            while cursor.at("REMOVE") and not cursor.at("REMOVE", "PARTITIONING"):
                cursor.next()  # a column of that name
                cursor.until((",", "PARTITION", "REMOVE"))
                action = cursor.since(start)
            _read_action(action, plan)
            action.finish()
            if cursor.take(",") and cursor.done:
                raise cursor.unexpected("an action")
            check_width(len(plan.definitions))
    plan.removes_rows |= plan.options.engine == "BLACKHOLE"
    return plan


def _read_action(cursor: Cursor, plan: Alteration) -> None:
    if cursor.take_any(_QUIET) or any(cursor.take(*phrase) for phrase in _QUIET_PHRASES):
        cursor.until(ACTION_WORDS)
        return
    match cursor.take_any(ACTION_WORDS):
        case "ADD":
            _read_add(cursor, plan)
        case "DROP":
            _read_drop(cursor, plan)
        case "MODIFY" | "CHANGE" as verb:
            cursor.take("COLUMN")
            conditional = cursor.take("IF", "EXISTS")
            old = cursor.dotted()[-1] if verb == "CHANGE" else None
            definition = read_column(cursor)
            _place(cursor, plan, Redefinition(old or definition.name, definition, conditional))
        case "ALTER" | "RENAME" if cursor.key in _NOT_COLUMNS:
            cursor.until(ACTION_WORDS)
        case "ALTER":
            name = _existing_column(cursor, plan)
            if cursor.take("SET", "DEFAULT"):
                plan.defaults[name] = read_default(cursor)
            elif cursor.take("DROP", "DEFAULT"):
                plan.defaults[name] = None
            elif cursor.take("SET", "VISIBLE") or cursor.take("SET", "INVISIBLE"):
                plan.invisible[name] = cursor.peek(-1).key == "INVISIBLE"
            else:
                raise cursor.unexpected("SET DEFAULT or DROP DEFAULT")
        case "RENAME" if cursor.at("COLUMN"):
            name = _existing_column(cursor, plan)
            cursor.expect("TO")
            plan.renames[name] = cursor.name()
        case "RENAME":
            cursor.take_any(("TO", "AS", "="))
            plan.new_name = cursor.dotted()
        case "CONVERT" if cursor.take("TABLE"):
            plan.absorbed, plan.adds_rows = cursor.dotted(), True
            cursor.expect("TO")
        case "CONVERT":
            cursor.expect("TO")
            plan.convert_to = read_charset(cursor)
            read_charset(cursor)
        case _ if cursor.take("DISCARD", "TABLESPACE"):
            plan.removes_rows = True
        case _ if cursor.take("IMPORT", "TABLESPACE"):
            plan.adds_rows = True
        case _:
            read_options(cursor, plan.options)
            if not cursor.index:
                raise cursor.unexpected("an action such as ADD, DROP or MODIFY")


def _read_add(cursor: Cursor, plan: Alteration) -> None:
    if cursor.take("SYSTEM", "VERSIONING"):
        plan.options.versioned = True
        return
    if at_constraint(cursor):
        plan.key = read_constraint(cursor, plan.periods) or plan.key
        return
    cursor.take("COLUMN")
    conditional = cursor.take("IF", "NOT", "EXISTS")
    for item in cursor.group().split() if cursor.at("(") else [cursor]:
        if at_constraint(item):
            plan.key = read_constraint(item, plan.periods) or plan.key
        else:
            _place(item, plan, Redefinition(None, read_column(item), conditional))
        item.finish()


def _read_drop(cursor: Cursor, plan: Alteration) -> None:
    if cursor.take("PRIMARY", "KEY"):
        plan.drop_key = True
    elif kind := cursor.take_any(_NOT_COLUMNS):
        cursor.take("KEY")
        cursor.take("IF", "EXISTS")
        primary = cursor.dotted()[-1].upper() == "PRIMARY"
        plan.drop_key |= primary and kind not in ("FOREIGN", "CHECK")
    elif cursor.take("PERIOD", "FOR") or cursor.take("PERIOD", "IF", "EXISTS", "FOR"):
        plan.periods.setdefault(cursor.name().lower(), [])
    elif cursor.take("SYSTEM", "VERSIONING"):
        plan.options.versioned = False
    else:
        plan.drops.append(_existing_column(cursor, plan))
        cursor.take_any(("RESTRICT", "CASCADE"))


def _existing_column(cursor: Cursor, plan: Alteration) -> str:
    cursor.take("COLUMN")
    conditional = cursor.take("IF", "EXISTS")
    name = cursor.dotted()[-1]
    if conditional:
        plan.conditional.add(name.lower())
    return name


def _place(cursor: Cursor, plan: Alteration, item: Redefinition) -> None:
    item.first = cursor.take("FIRST")
    item.after = cursor.name() if cursor.take("AFTER") else None
    plan.definitions.append(item)


def _read_last_clause(cursor: Cursor, plan: Alteration) -> None:
    verb = cursor.next().key
    plan.removes_rows |= verb in _REMOVING
    plan.adds_rows |= verb in _ADDING
    cursor.until(ACTION_WORDS | {"TABLE"})
    if verb == "EXCHANGE" and cursor.take("TABLE"):
        plan.exchanged = cursor.dotted()
    elif verb == "CONVERT" and cursor.take("TABLE"):
        plan.split_off = cursor.dotted()
    cursor.until(ACTION_WORDS)
    cursor.finish()
