"""Notes the longest value of each text and binary column, and finds those that have grown."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from gatekeeper.export.casts import TEXT_AND_BINARY
from gatekeeper.export.clearance import Clearance
from gatekeeper.export.evolution.evolution import Batches
from gatekeeper.export.manifest import Lengths
from gatekeeper.export.progress import Warned
from gatekeeper.model.errors import Held
from gatekeeper.model.findings import Finding, Rule, Severity
from gatekeeper.model.terms import OnDrift

_TINY_BYTES = 32
"""No value this short has grown: `ok` and then `cancelled` is no news."""


@dataclass
class LengthTracker:
    """Measures the batches that pass through it."""

    longest: Lengths = field(default_factory=dict)

    def measure(self, batch: pa.RecordBatch) -> None:
        self.longest = greatest(self.longest, lengths_of(batch))

    def measured(self, batches: Batches) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            self.measure(batch)
            yield batch


@dataclass
class Growth:
    """The rule `values-grew`, for one run. `before` is what the earlier runs noted."""

    clearance: Clearance
    _warned: set[str | None] = field(default_factory=set)
    """The columns. A topic commits many times in a run, and a value may be longer each time."""

    def require_room(self, before: Lengths, now: Lengths) -> None:
        """Raises `Held` if such values may not be committed."""
        export, options = self.clearance.export, self.clearance.options
        harms = [finding for finding in self._findings(before, now) if finding.breaking]
        if harms and self.clearance.on_drift is OnDrift.FAIL and not options.allow_growth:
            self.warn(before, now)
            again = "--full-refresh" if options.full_refresh else "--resume"
            raise Held(
                f"{export.table}: {'; '.join(finding.message for finding in harms)}. If its "
                "readers have room for that, raise `growth_factor`, or run: "
                + export.command("export", again, "--allow-growth")
            )

    def warn(self, before: Lengths, now: Lengths) -> None:
        for finding in self._findings(before, now):
            if finding.column not in self._warned:
                self._warned.add(finding.column)
                message = f"{self.clearance.export.table}: {finding.rule}: {finding.message}"
                self.clearance.on_progress(Warned(message, finding))

    def _findings(self, before: Lengths, now: Lengths) -> list[Finding]:
        factor = self.clearance.export.settings.growth_factor
        grown = [n for n in now if n in before and now[n] > max(before[n] * factor, _TINY_BYTES)]
        rule = Rule.VALUES_GREW
        if not grown or (severity := self.clearance.terms.severity(rule)) is Severity.OFF:
            return []
        return [
            Finding(
                rule=rule,
                severity=severity,
                column=name,
                message=f"the longest value of {name} grew from {before[name]:,} "
                f"to {now[name]:,} bytes",
                hint=rule.hint,
                owner=self.clearance.terms.owner,
            )
            for name in grown
        ]


def lengths_of(batch: pa.RecordBatch) -> Lengths:
    """A column that has only nulls is left out."""
    return {
        name: pc.max(pc.binary_length(getattr(values, "storage", values))).as_py()
        for name, values in zip(batch.schema.names, batch.columns, strict=True)
        if values.type in TEXT_AND_BINARY and values.null_count < len(values)
    }


def greatest(some: Lengths, others: Lengths) -> Lengths:
    return some | {name: max(length, some.get(name, 0)) for name, length in others.items()}


def renamed(lengths: Lengths, renames: Mapping[str, str]) -> Lengths:
    taken = {*renames, *renames.values()}
    stayed = {name: length for name, length in lengths.items() if name not in taken}
    return stayed | {new: lengths[old] for old, new in renames.items() if old in lengths}
