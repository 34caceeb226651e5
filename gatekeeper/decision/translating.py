"""Which refused eras a relay may write in an earlier shape.

It is the shape of the last era that the relay may write as it is. An accept makes the present such
an era, and so is the cut-over. A contract outlasts an accept, so a relay that has one goes on in
the last shape that met it.
"""

from collections.abc import Iterator, Sequence

from gatekeeper.decision.carriage import carried
from gatekeeper.decision.hindsight import renames_since, shape_as_of
from gatekeeper.decision.judging import breaking
from gatekeeper.decision.objections import objections
from gatekeeper.decision.state import Standing, TableState
from gatekeeper.model.columns import Column, ColumnSet
from gatekeeper.model.contents import Inside
from gatekeeper.model.findings import Finding
from gatekeeper.model.routes import Route
from gatekeeper.model.rules import Trait, rules_with
from gatekeeper.model.terms import Terms
from gatekeeper.model.translations import Translation
from gatekeeper.model.verdicts import Stretch
from gatekeeper.policy.contracts import conform
from gatekeeper.policy.judge import judge
from gatekeeper.policy.translation import Mapped, Untranslatable, mapped

_TRANSLATABLE = rules_with(Trait.TRANSLATABLE)
_WITH_SCHEMAS = Route.AVRO_ROWS, Route.JSON_ROWS


def translations(
    state: TableState, told: Sequence[Stretch], name: str, terms: Terms
) -> Iterator[tuple[int, Translation | str]]:
    """For each era that the relay may not write as it is: how it may, or why not.

    One era that cannot be translated spoils those after it. After decimal(10,2), decimal(10,0) and
    decimal(12,4), the last alone looks exact, but every stored price has lost its cents.
    """
    known: int | None = None
    written: ColumnSet | None = None
    obstacle = "no earlier shape of the table is admitted for it"
    for index, (era, stretch) in enumerate(zip(state.eras, told, strict=True)):
        if name in stretch.consumers:
            if era.shape and era.standing is not Standing.ADMITTED and name not in era.waived:
                known, written, obstacle = index, None, ""
            continue
        try:
            if obstacle or known is None:
                raise Untranslatable(obstacle)
            columns = _mapped(state, known, index, name, terms, written)
        except Untranslatable as reason:
            obstacle = str(reason)
            yield index, obstacle
        else:
            written = columns.shape
            yield index, _translation(state, known, columns)


def _mapped(
    state: TableState, known: int, index: int, name: str, terms: Terms, written: ColumnSet | None
) -> Mapped:
    """`written` is what readers got in the era before, if that was translated too."""
    era, consumer = state.eras[index], terms.consumers[name]
    harms = objections(state, era, name, consumer, terms)
    _refuse([harm for harm in harms if harm.rule not in _TRANSLATABLE])
    if not era.shape:
        raise Untranslatable("the table is gone")
    if joining := state.joining(index):
        raise Untranslatable(f"the readers of {joining.topic} know no earlier shape of this table")
    row_routes = {route for route in state.routes if route.knows.rows}
    if row_routes and row_routes.isdisjoint(_WITH_SCHEMAS):
        raise Untranslatable("its rows are not Avro, nor JSON with schemas")

    # Some kinds of match ignore letter case.
    hurt = {(harm.column or "").casefold().removesuffix("[]") for harm in harms}

    def kept(column: Column) -> bool:
        sent = column.logged and column.name not in state.unsent
        return sent and (consumer.contract is None or column.name.casefold() in hurt)

    old, renames = shape_as_of(state, known, index), renames_since(state, known, index)
    columns = mapped(old, state.shapes[era.shape], renames, consumer.fill, kept)
    documents = (contents.column for contents in state.contents)
    if moved := (terms.inside or Inside()).among(renames, documents):
        raise Untranslatable(f"what {moved[0]} holds is judged only under that name")
    if consumer.contract:
        sent = carried(state, state.eras[known])
        _refuse(breaking(conform(columns.shape, consumer.contract, consumer.match, carried=sent)))
    else:
        # A column that was added during the hold is let through, and may itself change next.
        before = _less(written or old, columns.own)
        _refuse(breaking(judge(before, _less(columns.shape, columns.own), terms)))
    return columns


def _translation(state: TableState, known: int, columns: Mapped) -> Translation:
    """A migration of several statements leaves eras that no row had, and so no schema."""
    with_rows = (
        (index, view)
        for index in reversed(range(known + 1))
        for route, view in reversed(state.eras[index].views.items())
        if route in _WITH_SCHEMAS
    )
    seen, view = next(with_rows, (known, None))
    outdated = _changed(state, seen, known)
    # What only harmless changes have outdated is still a schema that readers can take.
    if all(era.standing is Standing.PASSED for era in state.eras[seen + 1 : known + 1]):
        outdated = [name for name in outdated if name not in (*columns.retypes, *columns.fill)]
    # A snapshot's rows have PostgreSQL's generated columns, and later ones do not.
    unlogged = (column.name for column in columns.shape.columns if not column.logged)
    return Translation(
        into=state.eras[known].name,
        like=state.with_aliases([view] if view else []),
        renames=columns.renames,
        retypes=columns.retypes,
        fill=columns.fill,
        blanks=columns.blanks,
        own=tuple(dict.fromkeys((*columns.own, *outdated, *unlogged))),
    )


def _changed(state: TableState, earlier: int, later: int) -> list[str]:
    shapes = shape_as_of(state, earlier, later), state.shapes[state.eras[later].shape or ""]
    then, now = ({c.name: (c.type, c.nullable) for c in shape.columns} for shape in shapes)
    renames = renames_since(state, earlier, later)
    moved = {*renames, *renames.values()}
    return [name for name in then | now if then.get(name) != now.get(name) or name in moved]


def _less(shape: ColumnSet, names: Sequence[str]) -> ColumnSet:
    return shape.but(columns=[column for column in shape.columns if column.name not in names])


def _refuse(findings: Sequence[Finding]) -> None:
    if findings:
        raise Untranslatable(findings[0].message)
