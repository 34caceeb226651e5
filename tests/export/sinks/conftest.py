from tests.stack.conftest import seaweed, stack  # noqa: F401 - Some destinations are on these.
