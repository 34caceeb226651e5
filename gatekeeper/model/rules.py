"""The table of rules. A new rule is a row here, and the code that finds it."""

from enum import Flag, StrEnum, auto
from typing import Self

from gatekeeper.model.tables import Spelled


class Severity(Spelled):
    BREAKING = "breaking"
    NOTICE = "notice"
    OFF = "off"
    """Only a setting: a rule that is off gives no finding."""


class Trait(Flag):
    NONE = 0
    HURTS_EVERY_CONTRACT = auto()
    """It pauses a consumer whichever columns that consumer reads."""
    OUTLASTS_ACCEPT = auto()
    """An accept does not clear it, so none is suggested."""
    FIXED = auto()
    """The config cannot give it another severity."""
    TRANSLATABLE = auto()
    """A relay may undo it, if the columns allow. Any other rule pauses a relay too."""
    OF_A_TYPE = auto()
    """Its findings have the column's new type as their `to`."""
    OF_A_TABLE = auto()
    """Its findings name no column."""
    OF_THE_STREAM = auto()
    """It is about what events tell, so no later shape undoes it."""
    GRADED = auto()
    """What its finder gives as a notice is harmless, and stays one if the rule is breaking."""


_BREAKING, _NOTICE = Severity.BREAKING, Severity.NOTICE
_TRANSLATABLE = Trait.TRANSLATABLE
_RETYPES, _RETYPES_TRANSLATABLY = Trait.OF_A_TYPE, Trait.OF_A_TYPE | Trait.TRANSLATABLE
_HURTS_THE_TABLE = Trait.HURTS_EVERY_CONTRACT | Trait.OF_A_TABLE
_NEW_COLUMN = "Add a column of the new type, move the readers to it, then drop this one."


class Rule(StrEnum):
    default: Severity
    hint: str | None
    """The usual advice. A rule whose advice depends on the case leaves it to its finder."""
    traits: Trait

    def __new__(
        cls,
        name: str,
        default: Severity = _BREAKING,
        hint: str | None = None,
        traits: Trait = Trait.NONE,
    ) -> Self:
        rule = str.__new__(cls, name)
        rule._value_, rule.default, rule.hint, rule.traits = name, default, hint, traits
        return rule

    COLUMN_DROPPED = (
        "column-dropped",
        _BREAKING,
        "Stop reading it in every consumer first, or declare what each one reads.",
        _TRANSLATABLE,
    )
    COLUMN_RENAMED = (
        "column-renamed",
        _BREAKING,
        "Add the new column, fill both, move the readers, then drop the old one.",
        _TRANSLATABLE,
    )
    TYPE_NARROWED = (
        "type-narrowed",
        _BREAKING,
        "Keep the wider type, or first check that every copy's values fit.",
        _RETYPES_TRANSLATABLY,
    )
    TYPE_CHANGED = "type-changed", _BREAKING, _NEW_COLUMN, _RETYPES
    DECIMAL_RESCALED = (
        "decimal-rescaled",
        _BREAKING,
        "Keep the scale, or add a column with the new one and move the readers.",
        _RETYPES_TRANSLATABLY,
    )
    TIME_UNIT_CHANGED = "time-unit-changed", _BREAKING, _NEW_COLUMN, _RETYPES_TRANSLATABLY
    TIME_ZONE_CHANGED = "time-zone-changed", _BREAKING, _NEW_COLUMN, _RETYPES
    ENUM_MEMBER_REMOVED = (
        "enum-member-removed",
        _BREAKING,
        "Keep the member until no copy of the table holds it.",
        _RETYPES_TRANSLATABLY,
    )
    ENUM_REORDERED = (
        "enum-reordered",
        _BREAKING,
        "Keep the order, and add new members at the end.",
        _RETYPES_TRANSLATABLY,
    )
    VALUES_REWRITTEN = (
        "values-rewritten",
        _BREAKING,
        "Copies keep the old values, and a revert does not mend that: refresh them, then accept.",
    )
    KEY_CHANGED = (
        "key-changed",
        _BREAKING,
        "Rebuild the targets that upsert or compact by the old key.",
        _HURTS_THE_TABLE,
    )
    IDENTITY_CHANGED = (
        "identity-changed",
        _BREAKING,
        None,
        _HURTS_THE_TABLE | Trait.OF_THE_STREAM | Trait.GRADED,
    )
    UNPUBLISHED = "unpublished", _BREAKING, None, Trait.OF_THE_STREAM
    TABLE_DROPPED = "table-dropped", _BREAKING, None, _HURTS_THE_TABLE
    SHAPE_UNKNOWN = "shape-unknown", _BREAKING, None, _HURTS_THE_TABLE
    REGISTRY_UNAVAILABLE = "registry-unavailable", _BREAKING, None, Trait.OUTLASTS_ACCEPT
    REGISTRY_REFUSED = (
        "registry-refused",
        _BREAKING,
        "Accept it: that asks the registry once more, and the table goes on whatever it answers.",
        Trait.OF_A_TABLE,
    )
    LEVEL = "level", _BREAKING, None, _TRANSLATABLE
    CONTRACT = "contract", _BREAKING, None, Trait.OUTLASTS_ACCEPT | _TRANSLATABLE
    MANUAL_PAUSE = "manual-pause", _BREAKING, None, Trait.OUTLASTS_ACCEPT | Trait.FIXED

    COLUMN_ADDED = "column-added", _NOTICE
    TYPE_WIDENED = (
        "type-widened",
        _NOTICE,
        "Widen the column in the targets too.",
        _RETYPES_TRANSLATABLY,
    )
    NULLABILITY_CHANGED = "nullability-changed", _NOTICE, None, _TRANSLATABLE
    DEFAULT_CHANGED = "default-changed", _NOTICE, None, _TRANSLATABLE
    COLUMN_MOVED = "column-moved", _NOTICE, "Read columns by name.", _TRANSLATABLE
    ENUM_MEMBER_ADDED = (
        "enum-member-added",
        _NOTICE,
        "Check that readers handle the new member.",
        _RETYPES_TRANSLATABLY,
    )
    NATIVE_TYPE_CHANGED = "native-type-changed", _NOTICE
    CONTENTS_UNJUDGED = "contents-unjudged", _NOTICE, None, Trait.FIXED
    ROWS_REMOVED = "rows-removed", _NOTICE, None, Trait.OF_A_TABLE
    ROWS_ADDED = "rows-added", _NOTICE, None, Trait.OF_A_TABLE | Trait.OF_THE_STREAM
    VALUES_GREW = (
        "values-grew",
        _NOTICE,
        "Check that whatever reads the export has room for them.",
        Trait.OUTLASTS_ACCEPT,
    )


def rules_with(trait: Trait) -> frozenset[Rule]:
    return frozenset(rule for rule in Rule if trait in rule.traits)
