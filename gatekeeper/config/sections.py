"""The config file as a whole, and its smaller sections."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, ValidationInfo, WithJsonSchema, field_validator, model_validator

from gatekeeper.config.approvals import ApprovalSettings
from gatekeeper.config.consumers import ConsumerSettings
from gatekeeper.config.exports import ExportSettings
from gatekeeper.config.http import FrontSettings, HttpSettings, WebhookSettings
from gatekeeper.config.policy import PolicySettings, TableSettings
from gatekeeper.config.registry import RegistrySettings as RegistrySettings
from gatekeeper.config.relays import RelayName, RelaySettings, examples, misroutings
from gatekeeper.config.signing import SigningSettings
from gatekeeper.config.topics import TopicSettings
from gatekeeper.model.base import Section
from gatekeeper.model.casing import as_configured, lower_case_sources
from gatekeeper.model.sources import SourceSettings, TopicPattern

_KafkaSetting = Annotated[
    Any,
    WithJsonSchema({"anyOf": [{"type": t} for t in ("string", "integer", "number", "boolean")]}),
]


class WorkerSettings(Section):
    partitions: Annotated[int, Field(ge=1)] = 6
    """Of the topics that the worker creates, and so the most deciders that can share the work."""
    replication_factor: Annotated[int, Field(ge=1)] | None = None
    """Of those topics. By default the broker's."""
    topic_settings: TopicSettings = {}
    """By topic, or `*` for all. Null leaves out a setting, or in place of the map all of them."""
    rename_timeout: Annotated[float, Field(ge=0)] = 5.0
    """Seconds that a table renamed away may take to come back, as it does in a swap."""
    statement_timeout: Annotated[float, Field(ge=0)] = 30.0
    """Seconds that rows wait for a statement that may explain them."""
    forget_after: Annotated[float, Field(ge=0, le=1e10)] = 30 * 24 * 3600.0
    """Seconds until an accepted drop is forgotten, and until a forgotten table is erased."""


class Config(Section):
    kafka: Annotated[dict[str, _KafkaSetting], Field(repr=False)] = {}
    """librdkafka properties, given to every client. With none, the state is local."""
    registry: RegistrySettings = Field(default_factory=RegistrySettings)
    front: FrontSettings = Field(default_factory=FrontSettings)
    http: HttpSettings = Field(default_factory=HttpSettings)
    signing: SigningSettings = Field(default_factory=SigningSettings)
    webhook: WebhookSettings | None = None
    topics: tuple[TopicPattern, ...] = ()
    """What to watch besides the DDL topic: names, or patterns that start with `^`."""
    sources: dict[str, SourceSettings] = {}
    policy: PolicySettings = Field(default_factory=PolicySettings)
    tables: dict[str, TableSettings] = {}
    """Overrides by table pattern. Where several match, the later one wins."""
    consumers: dict[str, ConsumerSettings] = {}
    approvals: tuple[ApprovalSettings, ...] = ()
    exports: dict[str, ExportSettings] = {}
    relays: dict[RelayName, RelaySettings] = {}
    worker: WorkerSettings = Field(default_factory=WorkerSettings)
    namespace: Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]+$")] = "gatekeeper"
    """Starts the name of every topic, group, transactional id and subject that is ours."""
    state_dir: Path = Path(".gatekeeper")
    """Holds the embedded registry, and the local state when there is no broker."""

    @model_validator(mode="before")
    @classmethod
    def _skip_empty_sections(cls, given: object) -> object:
        """A section whose entries are all commented out is as good as absent."""
        if not isinstance(given, dict):
            return given
        return {k: v for k, v in given.items() if v is not None or k not in cls.model_fields}

    @field_validator("kafka")
    @classmethod
    def _hold_plain_values(cls, kafka: dict[str, Any]) -> dict[str, Any]:
        """A program may give its token callback itself, where a file gives `module:function`."""
        for name, value in kafka.items():
            if not (
                isinstance(value, str | int | float) or (name == "oauth_cb" and callable(value))
            ):
                raise ValueError(f"{name} must be text, a number, true or false")
        return kafka

    @field_validator("tables", "consumers", "approvals", "exports", "relays")
    @classmethod
    def _spell_ids_as_verdicts_do(cls, section: Any, info: ValidationInfo) -> Any:
        """Or a contract on `shop.Sales.Orders` would guard nothing of `shop.sales.orders`."""
        if not (lower_case := lower_case_sources(info.data.get("sources", {}))):
            return section

        def spelled(ids: Any) -> Any:
            match ids:
                case str():
                    return as_configured(ids, lower_case)
                case dict():
                    return {spelled(pattern): value for pattern, value in ids.items()}
            return ids and tuple(map(spelled, ids))

        def respelled(entry: Section) -> Section:
            member = "fill" if isinstance(entry, RelaySettings) else "table"
            return entry.model_copy(update={member: spelled(getattr(entry, member))})

        match info.field_name:
            case "tables":
                return spelled(section)
            case "approvals":
                return tuple(map(respelled, section))
        return {name: respelled(entry) for name, entry in section.items()}

    @property
    def lower_case(self) -> tuple[str, ...]:
        """The sources whose ids are in lower case."""
        return lower_case_sources(self.sources)

    @model_validator(mode="after")
    def _relays_stand_apart(self) -> Self:
        for name, relay in self.relays.items():
            if name in self.exports:
                raise ValueError(f"{name} names a relay and an export; give each its own name")
            for topic in examples(relay.topics):
                if problem := self.misrouting(name, topic):
                    raise ValueError(problem)
        return self

    def misrouting(self, relay: str, topic: str) -> str | None:
        return next(misroutings(relay, topic, self.relays, self.topics, self.namespace), None)
