import os

import pytest

from tests.stack.lifecycle import attach, running
from tests.stack.mongodb import running_mongodb
from tests.stack.seaweed import running_seaweed

# The longest files start first, so that no worker ends alone. A worker with two tests left or
# fewer takes its next file at once: the fifth follows test_faults, and so is a short one.
FIRST = (
    "test_faults",
    "test_export_month",
    "test_export_under_ddl",
    "test_gated_consumer",
    "test_security",
    "test_topics",
    "test_encodings",
    "test_migration_tools",
    "test_relay_iceberg",
    "test_relay",
    "test_relay_faults",
    "test_main_job",
    "test_admission",
    "test_partitions",
    "test_registry",
    "test_lost_topics",
    "test_upgrade",
    "test_reload",
    "test_export_sources",
    "test_browser",
    "test_browser_live",
    "test_cluster",
    "test_secrets",
    "test_odd_records",
    "test_sizes",
    "test_all_routes",
    "test_spark",
    "test_ddl_fold",
    "test_debezium_formats",
    "test_converters",
    "test_mysql_changes",
    "test_trigger",
    "test_webhook",
)


def pytest_collection_modifyitems(items):
    places = {name: place for place, name in enumerate(FIRST)}

    def place(item):
        ours = item.get_closest_marker("stack")
        return places.get(item.path.stem, len(FIRST)) if ours else len(FIRST)

    items.sort(key=place)


@pytest.fixture(scope="session")
def stack():
    if "PYTEST_XDIST_WORKER" in os.environ and not attach():
        # Each worker would start a stack in place of the others'.
        pytest.fail("with -n, the stack must be up: python -m tests.stack run -- pytest ...")
    with running() as stack:
        yield stack


@pytest.fixture(scope="session")
def seaweed():
    with running_seaweed(attach()) as seaweed:
        yield seaweed


@pytest.fixture(scope="module")
def mongodb():
    with running_mongodb() as mongodb:
        yield mongodb
