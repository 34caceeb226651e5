from tests.stack.conftest import stack  # noqa: F401 - Some destinations are on its servers.
