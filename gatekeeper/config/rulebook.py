"""Resolves the config into the terms of each table."""

from collections import defaultdict

from gatekeeper.config.sections import Config
from gatekeeper.model.columns import ColumnSet
from gatekeeper.model.contents import Inside
from gatekeeper.model.errors import InputError
from gatekeeper.model.tables import TableId, is_pattern
from gatekeeper.model.terms import Consumer, Terms
from gatekeeper.policy.paths import malformed, with_paths_apart
from gatekeeper.policy.rulebook import Override, RelayTerms, Rulebook


def rulebook(config: Config) -> Rulebook:
    """Loads the consumers' contracts, so it may read files and import their models."""
    consumers: defaultdict[TableId, dict[str, Consumer]] = defaultdict(dict)
    families: defaultdict[str, dict[str, Consumer]] = defaultdict(dict)
    for name, declared in config.consumers.items():
        consumer = Consumer(
            contract=checked_contract(config, name),
            match=declared.match,
            cursor=declared.cursor,
            on_drift=declared.on_drift,
            owner=declared.owner,
        )
        for entry in declared.tables:
            if is_pattern(entry):
                families[entry][name] = consumer.but(by_pattern=True)
            else:
                consumers[entry][name] = consumer
    read = Rulebook(consumers=consumers, families=families)
    for name, export in config.exports.items():
        table = export.table or TableId(name)
        known = read.declared(table).get(name, Consumer())
        (families if export.by_pattern else consumers)[table][name] = known.but(
            cursor=export.cursor or known.cursor,
            on_drift=export.on_drift or known.on_drift,
            by_pattern=export.by_pattern,
        )
    policy = config.policy
    return Rulebook(
        defaults=Terms(level=policy.compatibility, on_drift=policy.on_drift, rules=policy.rules),
        overrides=table_terms(config),
        consumers=consumers,
        families=families,
        approvals=tuple(approval for entry in config.approvals for approval in entry.approvals()),
        relays={
            name: RelayTerms(topics=relay.topics, translates=relay.translate, fill=relay.fill)
            for name, relay in config.relays.items()
        },
        helper_tables=policy.helper_tables,
        lower_case=config.lower_case,
    )


def checked_contract(config: Config, name: str) -> ColumnSet | None:
    """As it is declared. Raises `InputError`, also for a path that is misspelled."""
    declared = config.consumers[name]
    contract = declared.contract()
    if not (contract and any("." in each or "[" in each for each in contract.by_name)):
        return contract
    book = Rulebook(overrides=table_terms(config))
    for inside in filter(None, map(book.inside, declared.tables)):
        if problems := [*malformed(contract, inside)]:
            raise InputError(f"consumers.{name}.columns: {'; '.join(problems)}")
    return contract


def table_contract(config: Config, name: str, table: TableId) -> ColumnSet | None:
    """What the consumer asks of the table's own columns, without the paths inside them."""
    consumer = Consumer(contract=checked_contract(config, name))
    inside = Rulebook(overrides=table_terms(config)).inside(table)
    return with_paths_apart(consumer, inside or Inside()).contract


def table_terms(config: Config) -> tuple[Override, ...]:
    """The `tables` section alone, which reads no file."""
    return tuple(
        Override(
            pattern=pattern,
            level=t.compatibility,
            on_drift=t.on_drift,
            rules=t.rules,
            filtered_columns=t.filtered_columns,
            partial_rows=t.partial_rows,
            owner=t.owner,
            inside=t.inside,
            learning_rows=t.learning_rows,
            absent_rows=t.absent_rows,
            placeholder=t.placeholder,
        )
        for pattern, t in config.tables.items()
    )
