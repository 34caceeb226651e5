"""Opens an export's destination, loading only what that kind of destination needs."""

from importlib import import_module

from gatekeeper.config.exports import ExportFormat
from gatekeeper.export.definition import Definition
from gatekeeper.export.sinks.sink import Sink
from gatekeeper.model.errors import InputError

_FILES = "files.directory", "Directory"
_TABLES = {
    ExportFormat.ICEBERG: ("iceberg.sink", "IcebergSink"),
    ExportFormat.SQL: ("sql.sink", "SqlSink"),
}


def open_sink(export: Definition) -> Sink:
    """The caller closes it."""
    format_ = export.settings.format
    module, name = _TABLES.get(format_, _FILES)
    try:
        sink: Sink = getattr(import_module(f"{__package__}.{module}"), name)(export)
    except ModuleNotFoundError as error:
        raise InputError(
            f"{format_} needs {error.name}; install schema-gatekeeper with its [all] extra"
        ) from error
    return sink
