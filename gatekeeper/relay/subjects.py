"""The subjects of a relay's output topics.

Reading by id would need none. But Confluent's Avro converter also looks each schema up under its
topic's subject, and fails if it is not there. And Confluent's readers find an id's context by that
subject, so it is made in the context of the source's schema.
"""

import json

from gatekeeper.cdc.framing import SchemaRef, numbering
from gatekeeper.logs import get_logger
from gatekeeper.model.errors import InputError, Unavailable
from gatekeeper.model.terms import Level
from gatekeeper.registry.contexts import qualified
from gatekeeper.registry.protocol import Registry
from gatekeeper.registry.rest import Rejected, unless

_log = get_logger(__name__)


def context(registry: Registry, ref: SchemaRef) -> str:
    """The one in which a source's records have their ids."""
    return "" if numbering(ref.id) else registry.find(ref).context


def register(registry: Registry, subject: str, text: str, like: str) -> str:
    """A schema of the relay's own making. Returns its id, in the numbering of the id `like`."""
    _open(registry, subject)
    if not (registered := registry.register(subject, text)):
        raise InputError(f"the level of the subject {subject} refuses it; set that level to NONE")
    if not (kind := numbering(like)):
        return str(registered.id)
    for version in sorted(registry.versions(subject), reverse=True):
        if schema_id := registry.apicurio.id_of(subject, version, text, kind):
            return schema_id
    raise Unavailable(f"the subject {subject} does not list the relay's schema yet")


def repeat(registry: Registry, subject: str, ref: SchemaRef) -> None:
    """Enters a source's schema. A refusal stops no row, since most readers go by the id alone."""
    if numbering(ref.id):
        return  # Confluent's converter cannot read such records, and Apicurio's needs no subject.
    try:
        found = registry.find(ref)
        subject, schema = qualified(subject, found.context), found.schema
        _open(registry, subject)
        entered = registry.register(subject, schema.text, schema.references or ())
    except Rejected as rejection:
        if rejection.status >= 500 or rejection.status == 429:
            raise
        entered = None
    if not entered:
        _log.warning(
            "the registry refuses a schema under the subject where Confluent's converter seeks it",
            subject=subject,
            schema_id=ref.id,
        )


def field_names(registry: Registry, ref: SchemaRef) -> list[str]:
    """Empty if the id is not that of a record."""
    with unless(404):
        match json.loads(registry.schema(ref)):
            case {"fields": fields}:
                return [field["name"] for field in fields]
    return []


def _open(registry: Registry, subject: str) -> None:
    """The gate has judged whatever goes here, and an accepted change may fail any level."""
    if not registry.versions(subject):
        with unless(403), unless(404):
            registry.set_level(subject, Level.NONE)
