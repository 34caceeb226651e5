"""Splits a script into GO batches, and a batch into statements, which need no semicolons."""

import re
from collections.abc import Iterator

from gatekeeper.ddl.procedural.nodes import Branch, Jump, Node, Return, walk, while_loop
from gatekeeper.ddl.syntax.cursor import Cursor, keywords
from gatekeeper.ddl.syntax.grammar import read_head
from gatekeeper.ddl.syntax.lexer import Lexer, Malformed, Token, Unreadable
from gatekeeper.ddl.syntax.scripts import OVERSIZE, Statement
from gatekeeper.model.limits import MAX_DEPTH, MAX_STATEMENT_CHARS
from gatekeeper.model.tables import Dialect

_STARTERS = keywords(
    """; CREATE ALTER DROP TRUNCATE SELECT INSERT UPDATE DELETE MERGE SET DECLARE EXEC EXECUTE IF
    ELSE WHILE BEGIN END COMMIT ROLLBACK SAVE USE PRINT RAISERROR RETURN GOTO GRANT DENY REVOKE
    DBCC OPEN CLOSE DEALLOCATE WAITFOR BREAK CONTINUE BACKUP RECONFIGURE CHECKPOINT"""
)
_STARTERS_AND_CASE = _STARTERS | {"CASE"}
_WHOLE_BATCH = keywords("PROCEDURE PROC FUNCTION TRIGGER VIEW")
_NOT_BLOCKS = keywords("TRAN TRANSACTION DISTRIBUTED DIALOG CONVERSATION")
_AFTER_GO = re.compile(r"[ \t]*+\d*+(?:[ \t;]|/\*[^\n]*?\*/)*+(?:--[^\n]*+)?(?:\n|\Z)")
_SQLCMD = re.compile(r"(?i)(setvar|on|connect|out|error|r)\b[^\n]*+")


def split(text: str) -> Iterator[Statement]:
    lexer, line, counted = Lexer(text, Dialect.SQLSERVER), 1, 0
    more = True
    while more:
        tokens: list[Token] = []
        fault = None
        try:
            more = _read_batch(lexer, tokens)
        except Unreadable as error:
            more, fault = False, str(error)
        pieces = list(_top_level(tokens))
        if fault and (not pieces or tokens[-1].key == ";"):
            pieces.append([])
        for piece in pieces:
            start, end = (piece[0].start, piece[-1].end) if piece else (lexer.offset, lexer.offset)
            line, counted = line + text.count("\n", counted, start), start
            if fault and piece is pieces[-1]:
                yield Statement(line, text[start:end], piece, fault, text[end:])
            else:
                yield Statement(line, text[start:end], piece)


def read_nodes(cursor: Cursor, depth: int = 0) -> list[Node]:
    """Up to the end of the tokens, or of the enclosing block."""
    nodes: list[Node] = []
    while not cursor.done and not (depth and cursor.at("END")):
        nodes += _read_node(cursor, depth)
    return nodes


def _read_batch(lexer: Lexer, tokens: list[Token]) -> bool:
    """Fills in the tokens up to GO, and says whether the script goes on."""
    text, last_end, table_start = lexer.text, lexer.offset, None
    while (token := lexer.next()).kind != "end":
        if token.key in ("GO", ":") and (not tokens or "\n" in text[last_end : token.start]):
            command = (_AFTER_GO if token.key == "GO" else _SQLCMD).match(text, token.end)
            if command and token.key == "GO":
                lexer.offset = command.end()
                return True
            if command and command[1].lower() == "r":
                raise Malformed("it reads another file; give that file in its place")
            if command:
                lexer.offset = command.end()
                continue
        if token.key == "TABLE" or token.key in _STARTERS:
            table_start = token.start if token.key == "TABLE" else None
        if table_start and token.end - table_start > MAX_STATEMENT_CHARS:
            raise Malformed(OVERSIZE)
        tokens.append(token)
        last_end = token.end
    return False


def _top_level(tokens: list[Token]) -> Iterator[list[Token]]:
    cursor = Cursor(tokens, Dialect.SQLSERVER)
    while not cursor.done:
        start = cursor.index
        try:
            nodes = _read_node(cursor, 0)
        except Unreadable:
            nodes = [Return()]  # the error is met again, and reported, when it is followed
        if any(isinstance(node, Return) for node in walk(nodes)):
            cursor.index = len(tokens)  # whether the rest of the batch runs depends on this
        if nodes:
            yield tokens[start : cursor.index]


def _read_node(cursor: Cursor, depth: int) -> list[Node]:
    if depth > MAX_DEPTH:
        raise Malformed(f"blocks are nested over the limit of {MAX_DEPTH} deep")
    if cursor.take(";"):
        return []
    if word := cursor.take_any(("IF", "WHILE", "ELSE")):
        # An ELSE is met alone where the statement before it was taken for two.
        condition = _extent(cursor, word) if word != "ELSE" else None
        then = _read_node(cursor, depth + 1)
        if word == "IF" and (cursor.take("ELSE") or cursor.take(";", "ELSE")):
            return [Branch(condition, then, _read_node(cursor, depth + 1))]
        return [while_loop(condition, then) if word == "WHILE" else Branch(condition, then)]
    if cursor.at("BEGIN") and cursor.peek(1).key not in _NOT_BLOCKS:
        cursor.next()
        kind = cursor.take_any(("TRY", "CATCH"))
        body = read_nodes(cursor, depth + 1)
        cursor.expect("END", *filter(None, [kind]))
        if kind == "TRY" and cursor.at("BEGIN", "CATCH"):
            _read_node(cursor, depth + 1)  # DDL is taken to succeed, as it is everywhere
        return body
    if cursor.peek().kind == "word" and cursor.peek(1).key == ":":
        cursor.index += 2  # a label
        return []
    start = cursor.index
    verb, _, kind = read_head(cursor)
    if not kind:
        cursor.next()
    elif verb != "DROP" and kind in _WHOLE_BATCH:
        cursor.index = len(cursor.tokens)
    elif (verb, kind) == ("ALTER", "TABLE") and cursor.peek().kind in ("word", "quoted"):
        cursor.dotted()
        cursor.take_any(("ALTER", "DROP", "SET"))
    if verb in ("GRANT", "DENY", "REVOKE"):
        cursor.until(("TO", "FROM", ";"))
    if verb == "(":
        cursor.index = start
    _extent(cursor, verb)
    if verb in ("BREAK", "CONTINUE"):
        return [Jump(again=verb == "CONTINUE")]
    if verb in ("RETURN", "GOTO"):
        return [Return() if verb == "RETURN" else Branch(None, [Return()])]
    return [Statement(0, "", list(cursor.since(start).tokens))]


def _extent(cursor: Cursor, verb: str) -> Cursor:
    """Moves to where the next statement starts."""
    start, cases = cursor.index, 0
    while not cursor.done:
        cursor.until(_STARTERS_AND_CASE)
        if cursor.at("CASE"):
            cases += 1
        elif cases and cursor.key in ("ELSE", "END"):
            cases -= cursor.at("END")
        elif cursor.done or not _continues(cursor, verb):
            break
        cursor.next()
    return cursor.since(start)


def _continues(cursor: Cursor, verb: str) -> bool:
    """Whether a word that can start a statement is here a part of the one before."""
    before = cursor.peek(-1).key
    match cursor.key:
        case "IF":
            return cursor.peek(1).key == "EXISTS" and cursor.peek(2).key != "("
        case "ALTER" | "DROP" if verb == "ALTER":
            probe = Cursor(cursor.tokens[cursor.index : cursor.index + 8], cursor.dialect)
            return not read_head(probe)[2]
        case "UPDATE" | "DELETE":
            return before == "ON" and verb in ("CREATE", "ALTER")
        case "SET":
            return verb == "UPDATE" or before in ("UPDATE", "DELETE")
        case "SELECT":
            return before in ("UNION", "ALL", "EXCEPT", "INTERSECT") and verb == "SELECT"
        case "END":
            return before == "ROW"
    return False
