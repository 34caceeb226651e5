"""Opens the registry that the config names."""

from gatekeeper.config.sections import Config
from gatekeeper.registry.protocol import Registry


def open_registry(config: Config) -> Registry:
    """Touches neither the network nor the disk: the first call does. `ping` is such a call."""
    # Each kind is imported when it is used, since both bring libraries that are slow to load.
    if config.registry.url:
        from gatekeeper.registry.remote import Remote

        return Registry(Remote(config.registry))

    from gatekeeper.registry.embedded import Embedded

    return Registry(Embedded(config.state_dir / "registry.sqlite", config.policy.compatibility))
