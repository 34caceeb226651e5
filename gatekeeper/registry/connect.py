"""Opens the registry that the config names."""

import re
from urllib.parse import unquote

from pydantic import SecretStr

from gatekeeper.config.sections import Config
from gatekeeper.registry.apicurio import Apicurio
from gatekeeper.registry.contexts import DEFAULT, Contexts, context_named
from gatekeeper.registry.protocol import Registry

_APICURIO = re.compile(r"/apis/ccompat/v\d+")
_CONTEXT = re.compile(r"[^/]/contexts/([^/?#]+)/*(?:[?#]|$)")


def open_registry(config: Config) -> Registry:
    """Touches neither the network nor the disk: the first call does. `ping` is such a call."""
    # Each kind is imported when it is used, since both bring libraries that are slow to load.
    if config.registry.url:
        from gatekeeper.registry.remote import Remote

        settings, url = config.registry, config.registry.url.get_secret_value()
        if _APICURIO.search(url):
            own_api = settings.but(url=SecretStr(_APICURIO.sub("/apis/registry/v2", url)))
            return Registry(Remote(settings), Apicurio(Remote(own_api)))
        in_url = _CONTEXT.search(url.strip())
        of_url = context_named(unquote(in_url[1])) if in_url else DEFAULT
        return Registry(Remote(settings), contexts=Contexts(of_url, settings.contexts))

    from gatekeeper.registry.embedded import Embedded

    return Registry(Embedded(config.state_dir / "registry.sqlite", config.policy.compatibility))
