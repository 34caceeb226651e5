"""The one adapter to PostgreSQL's own parser (libpg_query, through postgast)."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

import postgast
from google.protobuf.message import DecodeError
from postgast import pg_query_pb2 as pb

from gatekeeper.ddl.catalog.records import IdentityKind, check_width
from gatekeeper.ddl.postgres.syntax import (
    Action,
    Alter,
    AlterEnum,
    Constraint,
    CreateTable,
    CreateType,
    Definition,
    Like,
    Publish,
    PublishedTable,
    Syntax,
    Verb,
)
from gatekeeper.ddl.syntax.cursor import Name
from gatekeeper.ddl.syntax.lexer import Malformed, Token
from gatekeeper.ddl.syntax.scripts import Statement
from gatekeeper.ddl.types.postgres import Declared
from gatekeeper.model.limits import MAX_DEPTH

_VERBS = {
    pb.AT_AddColumn: Verb.ADD_COLUMN,
    pb.AT_DropColumn: Verb.DROP_COLUMN,
    pb.AT_AlterColumnType: Verb.SET_TYPE,
    pb.AT_ColumnDefault: Verb.SET_DEFAULT,
    pb.AT_SetNotNull: Verb.ADD_CONSTRAINT,
    pb.AT_DropNotNull: Verb.DROP_NOT_NULL,
    pb.AT_SetExpression: Verb.SET_EXPRESSION,
    pb.AT_DropExpression: Verb.DROP_EXPRESSION,
    pb.AT_AddConstraint: Verb.ADD_CONSTRAINT,
    pb.AT_DropConstraint: Verb.DROP_CONSTRAINT,
    pb.AT_AttachPartition: Verb.ATTACH,
    pb.AT_DetachPartition: Verb.DETACH,
    pb.AT_AddInherit: Verb.INHERIT,
    pb.AT_DropInherit: Verb.NO_INHERIT,
    pb.AT_ReplicaIdentity: Verb.SET_IDENTITY,
    pb.AT_SetLogged: Verb.SET_LOGGED,
    pb.AT_SetUnLogged: Verb.SET_UNLOGGED,
}
_IDENTITIES: dict[str, IdentityKind] = {"d": "default", "i": "index", "f": "full", "n": "nothing"}
_PUBLICATION_VERBS: dict[int, Literal["add", "drop", "set"]] = {
    pb.AP_AddObjects: "add",
    pb.AP_DropObjects: "drop",
    pb.AP_SetObjects: "set",
}
_RENAMES = {
    pb.OBJECT_COLUMN: Verb.RENAME_COLUMN,
    pb.OBJECT_ATTRIBUTE: Verb.RENAME_COLUMN,
    pb.OBJECT_TABCONSTRAINT: Verb.RENAME_CONSTRAINT,
    pb.OBJECT_DOMCONSTRAINT: Verb.RENAME_CONSTRAINT,
}
_INTERVAL_BITS = {"year": 2, "month": 1, "day": 3, "hour": 10, "minute": 11, "second": 12}
_ALL_INTERVAL_FIELDS = 0x7FFF
_LIKE_DEFAULTS, _LIKE_GENERATED, _LIKE_INDEXES = 1 << 3, 1 << 4, 1 << 6
_MOST_TERMS = 2000
_CASTING = ("int2", "int4", "int8", "float4", "float8", "numeric", "text")
"""Types whose names also serve as functions that cast."""


def parse(statement: Statement) -> Syntax | None:
    """None for a statement that affects no column."""
    with _translated(statement.text, statement.tokens):
        (raw,) = postgast.parse(statement.text).stmts
    match node := getattr(raw.stmt, raw.stmt.WhichOneof("node") or ""):
        case pb.CreateStmt():
            return _create_table(node)
        case pb.AlterTableStmt():
            commands = (item.alter_table_cmd for item in node.cmds)
            actions = [_action(command) for command in commands if command.subtype in _VERBS]
            return Alter(_relation(node.relation), actions, node.missing_ok, not node.relation.inh)
        case pb.RenameStmt():
            action = Action(_RENAMES.get(node.rename_type, Verb.RENAME), node.subname, node.newname)
            return Alter(_subject(node), [action], node.missing_ok)
        case pb.AlterObjectSchemaStmt():
            action = Action(Verb.SET_SCHEMA, text=node.newschema)
            return Alter(_subject(node), [action], node.missing_ok)
        case pb.CreateEnumStmt():
            return CreateType(_strings(node.type_name), members=list(_strings(node.vals)))
        case pb.CreateDomainStmt():
            return CreateType(_strings(node.domainname), base=_type(node.type_name))
        case pb.CompositeTypeStmt():
            attributes = [_definition(item.column_def) for item in node.coldeflist]
            return CreateType(_relation(node.typevar), attributes=attributes)
        case pb.CreatePublicationStmt() | pb.AlterPublicationStmt():
            return _publish(node)
        case pb.AlterEnumStmt():
            return AlterEnum(
                _strings(node.type_name),
                node.new_val,
                node.old_val or None,
                node.new_val_neighbor or None,
                node.new_val_is_after,
                node.skip_if_new_val_exists,
            )
    return None


def parse_casts(using: str, column: str) -> tuple[Declared, ...] | None:
    """As `Action.casts`, of the expression alone."""
    with _translated(using, []):
        (raw,) = postgast.parse(f"SELECT {using}").stmts
        (target,) = raw.stmt.select_stmt.target_list
        return _casts(target.res_target.val, column)


def parse_block(body: str, head: str = "DO") -> dict[str, Any]:
    """The tree of a DO block or a function's body, as PL/pgSQL itself describes it."""
    # The statement is our own, because one with no body makes the library abort the process.
    with _translated(body, []):
        (function,) = postgast.parse_plpgsql(f"{head} '" + body.replace("'", "''") + "'")
    return dict(function["PLpgSQL_function"])


@contextmanager
def _translated(text: str, tokens: list[Token]) -> Iterator[None]:
    if "\0" in text:
        raise Malformed("the statement holds a NUL character")  # where C would stop reading
    _refuse_deep_trees(tokens)
    try:
        yield
    except postgast.PgQueryError as error:
        # The parser's own message quotes the text, which may be a literal.
        past = (token for token in tokens if token.end - tokens[0].start >= error.cursorpos)
        place = f"near {next(past, 'the end')}" if tokens else "in the DO block"
        raise Malformed(f"PostgreSQL's parser finds an error {place}") from None
    except (DecodeError, RecursionError):
        raise Malformed("an expression is nested over the parser's limit") from None
    except ValueError:
        raise Malformed("PostgreSQL's parser does not read it as one statement") from None


def _refuse_deep_trees(tokens: list[Token]) -> None:
    """The library writes its tree by recursion in C, which `1+1+1...` can overflow."""
    lengths = [0]
    for token in tokens:
        if token.key in ("(", "["):
            lengths.append(0)
        elif token.key in (")", "]") and len(lengths) > 1:
            lengths.pop()
        else:
            lengths[-1] = 0 if token.key == "," else lengths[-1] + 1
        if len(lengths) > MAX_DEPTH + 1:
            raise Malformed(f"parentheses are nested over the limit of {MAX_DEPTH} deep")
        if sum(lengths) > _MOST_TERMS:
            raise Malformed(f"an expression is over the limit of {_MOST_TERMS} terms")


def _create_table(node: pb.CreateStmt) -> CreateTable:
    elements: list[Definition | Constraint | Like] = []
    check_width(sum(item.HasField("column_def") for item in node.table_elts))
    for item in node.table_elts:
        if item.HasField("column_def"):
            elements.append(_definition(item.column_def))
        elif item.HasField("constraint"):
            elements.append(_constraint(item.constraint))
        else:
            like = item.table_like_clause
            options = (
                like.options & bit for bit in (_LIKE_DEFAULTS, _LIKE_GENERATED, _LIKE_INDEXES)
            )
            elements.append(Like(_relation(like.relation), *map(bool, options)))
    return CreateTable(
        _relation(node.relation),
        node.if_not_exists,
        elements,
        [_relation(item.range_var) for item in node.inh_relations],
        node.HasField("partbound"),
        _strings(node.of_typename.names) or None,
        node.relation.relpersistence == "u",
        node.HasField("partspec"),
    )


def _publish(node: pb.CreatePublicationStmt | pb.AlterPublicationStmt) -> Publish:
    statement = Publish(node.pubname, "create", node.for_all_tables, [], [], {})
    if isinstance(node, pb.AlterPublicationStmt):
        statement.verb = _PUBLICATION_VERBS[node.action] if node.pubobjects else "configure"
    for option in (item.def_elem for item in node.options):
        bare = _strings(option.arg.type_name.names)  # as in `publish = insert`
        statement.options[option.defname] = option.arg.string.sval or "".join(bare)
    for member in (item.publication_obj_spec for item in node.pubobjects):
        if not member.HasField("pubtable"):
            statement.schemas.append(member.name or None)
            continue
        entry = member.pubtable
        row_filter = _expression(entry.where_clause) if entry.HasField("where_clause") else None
        name, only = _relation(entry.relation), not entry.relation.inh
        columns = list(_strings(entry.columns))
        statement.tables.append(PublishedTable(name, only, columns, row_filter))
    return statement


def _action(command: pb.AlterTableCmd) -> Action:
    action = Action(_VERBS[command.subtype], command.name, conditional=command.missing_ok)
    operand: pb.Node = getattr(command, "def")
    match operand.WhichOneof("node"):
        case None if command.subtype == pb.AT_SetNotNull:
            action.constraint = Constraint("not null", "", [command.name])
        case None if action.verb is Verb.SET_DEFAULT:
            action.verb = Verb.DROP_DEFAULT
        case None:
            pass
        case "column_def":
            action.definition = _definition(operand.column_def)
            if operand.column_def.HasField("raw_default"):
                action.casts = _casts(operand.column_def.raw_default, command.name)
        case "constraint":
            action.constraint = _constraint(operand.constraint)
        case "partition_cmd":
            action.table = _relation(operand.partition_cmd.name)
        case "replica_identity_stmt":
            stated = operand.replica_identity_stmt
            action.identity, action.name = _IDENTITIES[stated.identity_type], stated.name
        case "range_var":
            action.table = _relation(operand.range_var)
        case _:
            action.text = _expression(operand)
    return action


def _casts(node: pb.Node, column: str) -> tuple[Declared, ...] | None:
    match node.WhichOneof("node"):
        case "column_ref" if node.column_ref.fields[-1].string.sval == column:
            return ()
        case "collate_clause":
            return _casts(node.collate_clause.arg, column)
        case "type_cast" if (inner := _casts(node.type_cast.arg, column)) is not None:
            return (*inner, _type(node.type_cast.type_name))
        case "func_call" if len(node.func_call.args) == 1:
            name, inner = _strings(node.func_call.funcname), _casts(node.func_call.args[0], column)
            if inner is not None and name[:-1] in ((), ("pg_catalog",)) and name[-1] in _CASTING:
                return (*inner, Declared(name))
    return None


def _definition(node: pb.ColumnDef) -> Definition:
    column = Definition(node.colname, _type(node.type_name) if node.type_name.names else None)
    for constraint in (item.constraint for item in node.constraints):
        if constraint.contype == pb.CONSTR_DEFAULT:
            column.default = _expression(constraint.raw_expr)
        elif constraint.contype == pb.CONSTR_GENERATED:
            column.generated = _expression(constraint.raw_expr)
        elif constraint.contype == pb.CONSTR_IDENTITY:
            column.identity = True
        elif constraint.contype in (pb.CONSTR_ATTR_DEFERRABLE, pb.CONSTR_ATTR_DEFERRED):
            for deferred in column.constraints[-1:]:
                deferred.deferrable = True
        else:
            column.constraints.append(_constraint(constraint, node.colname))
    return column


def _constraint(node: pb.Constraint, *column: str) -> Constraint:
    columns = list(column or _strings(node.keys))
    included = list(_strings(node.including))
    if node.contype == pb.CONSTR_PRIMARY:
        return Constraint("key", node.conname, columns, node.indexname, included, node.deferrable)
    if node.contype == pb.CONSTR_UNIQUE:
        return Constraint("unique", node.conname, columns, node.indexname, included)
    required = node.contype == pb.CONSTR_NOTNULL
    return Constraint("not null" if required else "other", node.conname, columns)


def _type(node: pb.TypeName) -> Declared:
    name = _strings(node.names)
    modifiers = [_expression(modifier).strip("'\"").lower() for modifier in node.typmods]
    fields = []
    if name == ("pg_catalog", "interval") and modifiers:
        mask = int(modifiers.pop(0)) if modifiers[0].isdecimal() else _ALL_INTERVAL_FIELDS
        fields = [field for field, bit in _INTERVAL_BITS.items() if mask & 1 << bit]
        fields = [] if mask == _ALL_INTERVAL_FIELDS else fields[:1] + fields[1:][-1:]
    return Declared(name, tuple(modifiers), bool(node.array_bounds), " to ".join(fields))


def _expression(node: pb.Node) -> str:
    if node.a_const.HasField("ival"):
        return str(node.a_const.ival.ival)
    select = pb.SelectStmt(target_list=[pb.Node(res_target=pb.ResTarget(val=node))])
    tree = pb.ParseResult(stmts=[pb.RawStmt(stmt=pb.Node(select_stmt=select))])
    try:
        return str(postgast.deparse(tree)).removeprefix("SELECT ")
    except postgast.PgQueryError:
        raise Malformed("an expression cannot be printed back") from None


def _subject(node: pb.RenameStmt | pb.AlterObjectSchemaStmt) -> Name:
    return _relation(node.relation) or _strings(node.object.list.items)


def _relation(node: pb.RangeVar) -> Name:
    return tuple(filter(None, (node.catalogname, node.schemaname, node.relname)))


def _strings(nodes: Iterable[pb.Node]) -> Name:
    return tuple(node.string.sval for node in nodes)
