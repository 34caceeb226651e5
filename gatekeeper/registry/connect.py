"""Opens the registry that the config names."""

import re

from pydantic import SecretStr

from gatekeeper.config.sections import Config
from gatekeeper.registry.apicurio import Apicurio
from gatekeeper.registry.protocol import Registry

_APICURIO = re.compile(r"/apis/ccompat/v\d+")


def open_registry(config: Config) -> Registry:
    """Touches neither the network nor the disk: the first call does. `ping` is such a call."""
    # Each kind is imported when it is used, since both bring libraries that are slow to load.
    if config.registry.url:
        from gatekeeper.registry.remote import Remote

        url, found = _APICURIO.subn("/apis/registry/v2", config.registry.url.get_secret_value())
        own = Apicurio(Remote(config.registry.but(url=SecretStr(url)))) if found else None
        return Registry(Remote(config.registry), own)

    from gatekeeper.registry.embedded import Embedded

    return Registry(Embedded(config.state_dir / "registry.sqlite", config.policy.compatibility))
