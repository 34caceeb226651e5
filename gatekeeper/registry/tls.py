"""The authorities that we trust for a registry, and the certificate that we show it."""

import ssl
from collections.abc import Iterator
from contextlib import suppress

import httpx

from gatekeeper.config.registry import RegistrySettings
from gatekeeper.model.errors import InputError


def tls_context(settings: RegistrySettings, url: httpx.URL) -> ssl.SSLContext | None:
    """From the files as they are now. None for plain HTTP."""
    if (settings.key_file or settings.key_password) and not settings.cert_file:
        raise InputError("registry.cert_file: a key needs its certificate")
    if url.scheme != "https":
        if settings.cert_file:
            raise InputError("registry.cert_file: a client certificate needs an https:// URL")
        return None
    try:
        ca_file = settings.ca_file
        context = (
            ssl.create_default_context(cafile=ca_file) if ca_file else httpx.create_ssl_context()
        )
    except OSError as error:
        raise InputError(f"registry.ca_file: {settings.ca_file}: {error.strerror}") from error
    if settings.cert_file:
        # With no password at all, OpenSSL would ask the terminal for one.
        password = settings.key_password.get_secret_value() if settings.key_password else ""
        try:
            context.load_cert_chain(settings.cert_file, settings.key_file, password)
        except OSError as error:
            files = " and ".join(map(str, filter(None, (settings.cert_file, settings.key_file))))
            fault = (
                "expected a certificate and its own key in PEM, with key_password if it has one"
                if isinstance(error, ssl.SSLError)
                else error.strerror
            )
            raise InputError(f"registry.cert_file: {files}: {fault}") from error
    return context


def tls_versions(settings: RegistrySettings) -> Iterator[tuple[int, int, int]]:
    """They change when one of the files is written or replaced."""
    for path in filter(None, (settings.ca_file, settings.cert_file, settings.key_file)):
        with suppress(OSError):
            status = path.stat()
            yield status.st_ino, status.st_mtime_ns, status.st_size
