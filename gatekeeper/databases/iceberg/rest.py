"""pyiceberg's REST catalog sets no timeout, and would wait for ever on a server that stalls."""

from functools import partial

from pyiceberg.catalog.rest import RestCatalog
from requests import Session

SILENT_SECONDS = 60.0


class ImpatientCatalog(RestCatalog):
    def _create_session(self) -> Session:
        session = super()._create_session()
        session.request = partial(session.request, timeout=SILENT_SECONDS)  # type: ignore[method-assign]
        return session
