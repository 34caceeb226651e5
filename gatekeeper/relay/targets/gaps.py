"""Where a target's table falls short of what the records need, each with its mend."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gatekeeper.databases.alterations import roomier, spare_for
from gatekeeper.logs import get_logger
from gatekeeper.model.columns import Column
from gatekeeper.model.types import Int, Type
from gatekeeper.relay.targets.needs import Need, could_be_declared, key_of
from gatekeeper.relay.targets.table import UNITS, TargetTable

_SINKS_OWN = "_"
"""Begins a column that a sink fills itself, such as `_cdc`, which Iceberg's makes required."""

_log = get_logger(__name__)


class Gap(NamedTuple):
    reason: str
    statements: list[str]


@dataclass
class Comparison:
    table: TargetTable
    evolves: bool

    def gaps(self, needs: Sequence[Need]) -> Iterator[Gap]:
        """In the order in which they must be mended."""
        table, described = self.table, self.table.described
        if described is None:
            if not self.evolves:
                yield Gap("there is no such table", table.creating(needs))
            return
        columns = {table.folded(column.name): column for column in described.shape.columns}
        for own, need in self._renamed(columns, needs):
            described = table.described = described.renamed(own.name, need.name)
            reason = f"its column {own.name} is {need.name} in the rows"
            yield Gap(reason, table.renaming(own.name, need.name))
        for need in needs:
            if not (table.folded(need.name) in columns or self.evolves):
                yield Gap(f"it lacks {need.name}", table.adding(need))
        yield from self._key(described.shape.key or (), needs)
        for need in needs:
            if (name := table.folded(need.name)) in columns:
                comment = described.comments.get(columns[name].name, "")
                yield from self._column(columns.pop(name), need, comment)
        self._warn_of_traded_names(needs)
        for own in columns.values():
            filled = own.name in described.filled or own.name.startswith(_SINKS_OWN)
            if not (own.nullable or own.default is not None or filled):
                reason = f"it requires {own.name}, which the rows lack"
                yield Gap(reason, table.altering(own, None, relax=True))

    def _key(self, own: Sequence[str], needs: Sequence[Need]) -> Iterator[Gap]:
        """Only a key that the source has given up. Any other is the target's own affair."""
        key, former = key_of(needs), [need.name for need in needs if need.was_in_key]
        stored, then, now = (set(map(self.table.folded, names)) for names in (own, former, key))
        if own and stored == then != now:
            reason = f"its key is ({', '.join(own)}), and the rows' has become ({', '.join(key)})"
            if added := [name for name in key if self.table.folded(name) not in stored]:
                reason += f", so each of its rows first needs a value of {', '.join(added)}"
            yield Gap(reason, self.table.rekeying(key))

    def _warn_of_traded_names(self, needs: Sequence[Need]) -> None:
        names, aliases = {need.name for need in needs}, {a for need in needs for a in need.aliases}
        if traded := [n.name for n in needs if n.name in aliases and names.intersection(n.aliases)]:
            _log.warning(
                "columns have traded names, and the target cannot show whether its own have",
                target=self.table.name,
                columns=traded,
            )

    def _renamed(
        self, columns: dict[str, Column], needs: Sequence[Need]
    ) -> Iterator[tuple[Column, Need]]:
        """Renames `columns` as it goes, since one rename may free the name that another needs."""
        fold, waiting = self.table.folded, list(needs)
        settled: set[str] = set()
        written = {need.name for need in needs}

        def possible() -> Iterator[tuple[str, Need]]:
            for need in waiting:
                if fold(need.name) not in columns:
                    # A mend that is half done has dropped the column, and `evolves` would pass.
                    aliases = map(fold, (*need.aliases, *{spare_for(need.name)} - written))
                    yield from ((a, need) for a in aliases if a in columns and a not in settled)

        while found := next(possible(), None):
            alias, need = found
            own = columns.pop(alias)
            columns[fold(need.name)] = own.but(name=need.name)
            settled.add(fold(need.name))
            waiting.remove(need)
            yield own, need

    def _column(self, own: Column, need: Need, comment: str) -> Iterator[Gap]:
        table, reasons, to = self.table, [], None
        stored = self._stored_unit(own, need, comment)
        if need.unit and stored and stored != need.unit:
            was, now = UNITS[stored], UNITS[need.unit]
            reason = (
                f"{own.name} has counted {was}, and the rows count {now}"
                f" (if its values are converted already, only put '{now}' in its comment)"
            )
            marked = comment.replace(was, now) if was in comment else f"{comment} {now}".strip()
            yield Gap(reason, table.recounting(own, need.unit - stored, marked))
            own = own.but(type=Int(64), native="bigint")
        held = not need.forms or any(table.holds(own, form) for form in need.forms)
        if not (
            held or could_be_declared(need, own) or (self.evolves and table.is_evolved(own, need))
        ):
            to = self._wider(own.type, need)
            reasons.append(f"{own.name} is {own.native}, which cannot hold every {need.declared}")
        elif caution := table.caution(own, need):
            _log.warning("the target's sink may alter values", target=table.name, cause=caution)
        relax = need.nullable and not own.nullable and not (self.evolves and table.relaxes)
        if relax:
            reasons.append(f"it requires {own.name}, which may be null")
        if reasons:
            yield Gap("; ".join(reasons), table.altering(own, to, relax=relax))

    def _stored_unit(self, own: Column, need: Need, comment: str) -> int | None:
        if not isinstance(own.type, Int):
            return None
        stated = (unit for unit, word in UNITS.items() if word in comment)
        # A day has too many of any finer unit for 32 bits.
        by_size = 3 if own.type.bits <= 32 else None
        return next(stated, None) or by_size or need.first_unit

    def _wider(self, own: Type | None, need: Need) -> Type | None:
        """Of the column's own kind if that will do, and with room for what it has stored."""
        alike = (form for form in need.forms if type(form) is type(own))
        wanted = next(alike, None) or self.table.advised(need)
        return roomier(own, wanted, self.table.most_digits)
