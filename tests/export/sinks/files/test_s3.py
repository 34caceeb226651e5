"""A directory in a bucket of a real S3 server. boto3 looks at what is there."""

import random
import signal
import subprocess
import sys
import threading
from io import BytesIO

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from gatekeeper.export.definition import Definition
from gatekeeper.export.sinks.files.directory import Directory
from gatekeeper.model.errors import InputError, Refused, Unavailable
from tests.export.sinks.destination import load_of
from tests.export.sinks.files.destinations import Folder
from tests.stack.proxy import Proxy
from tests.stack.seaweed import READER
from tests.stack.servers import HOST, wait_until

pytestmark = pytest.mark.stack

ALL = list(range(1, 11))


@pytest.fixture
def folder(seaweed):
    return Folder(seaweed)


def ids(folder):
    return sorted(folder.columns()["id"])


def test_a_mistyped_bucket_is_named_and_never_made(shop, seaweed):
    config = shop.config(to="s3://mistyped/orders", storage=seaweed.storage)
    with pytest.raises(InputError, match="there is no bucket 'mistyped'"):
        shop.export(config)
    with pytest.raises(InputError, match="there is no bucket 'mistyped'"):
        Directory(Definition.of(config, "orders")).require_writable()
    assert "mistyped" not in [each["Name"] for each in seaweed.client().list_buckets()["Buckets"]]


def test_a_folder_marker_is_accepted_and_a_strangers_file_is_not(shop, folder):
    folder.put("", b"")
    folder.put("theirs.parquet", b"x")
    with pytest.raises(InputError, match=r"holds 'theirs\.parquet'"):
        shop.export(shop.config(**folder.settings))
    folder.remove("theirs.parquet")
    shop.export(shop.config(**folder.settings))
    assert ids(folder) == ALL and "_SUCCESS" in folder.names() and "_lease" not in folder.names()


def test_a_missing_grant_is_found_by_a_probe_that_leaves_nothing(shop, folder):
    Directory(Definition.of(shop.config(**folder.settings), "orders")).require_writable()
    reader = folder.settings["storage"] | {"key": READER, "secret": READER}
    config = shop.config(to=folder.settings["to"], storage=reader)
    with pytest.raises(InputError, match="cannot write to"):
        Directory(Definition.of(config, "orders")).require_writable()
    assert folder.names() == []


def test_of_two_machines_that_start_at_once_one_writes(shop, folder):
    export, both = (
        Definition.of(shop.config(**folder.settings), "orders"),
        threading.Barrier(2, timeout=60),
    )
    outcomes = []

    def run(machine):
        directory = Directory(export)
        both.wait()
        try:
            with directory.writing(shop.home / machine):
                outcomes.append("wrote")
                both.wait()
        except Refused:
            outcomes.append("refused")
            both.wait()

    threads = [threading.Thread(target=run, args=(name,)) for name in "ab"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(outcomes) == ["refused", "wrote"]


def test_sigterm_releases_the_lease_so_that_another_pod_runs_at_once(shop, folder):
    shop.export(shop.config(**folder.settings))
    shop.sql("ALTER TABLE orders RENAME note TO remark")  # The run will wait, with its lease.
    (shop.home / "gatekeeper.yaml").write_text(yaml.safe_dump(shop.settings(**folder.settings)))
    command = [sys.executable, "-m", "gatekeeper", "export", "orders"]
    with subprocess.Popen(command, cwd=shop.home, stderr=subprocess.DEVNULL) as pod:
        try:
            wait_until(lambda: "_lease" in folder.names(), "the lease")
        finally:
            pod.terminate()
    assert pod.returncode == 128 + signal.SIGTERM and "_lease" not in folder.names()
    shop.sql("ALTER TABLE orders RENAME remark TO note")
    shop.export(shop.config({"state_dir": str(shop.home / "new pod")}, **folder.settings))
    assert ids(folder) == ALL


@pytest.mark.filterwarnings("ignore::ResourceWarning")  # Of the requests that were left behind.
def test_a_store_that_stalls_in_an_upload_is_given_up_and_its_rows_stay(shop, folder, seaweed):
    shop.export(shop.config(**folder.settings))
    noise = pa.record_batch({"id": [1], "noise": [random.Random(1).randbytes(9 << 20)]})
    with Proxy(seaweed.port) as proxy:
        storage = seaweed.storage | {"endpoint_url": f"http://{HOST}:{proxy.port}"}
        config = shop.config(to=folder.settings["to"], storage=storage, storage_timeout=3)
        directory = Directory(Definition.of(config, "orders"))
        with (
            pytest.raises(Unavailable, match="gave no answer for 3 s"),
            directory.writing(shop.home / "state"),
        ):
            proxy.freeze(new_ones=True)
            directory.stage(load_of("replace", noise.schema), 0, "", [noise])
        assert proxy.held.is_set()
    assert ids(folder) == ALL
    assert shop.export(shop.config(**folder.settings)).rows == 10


def test_a_part_of_several_requests_is_whole(shop, folder):
    noise = pa.record_batch({"id": [1], "noise": [random.Random(1).randbytes(20 << 20)]})
    export, load = (
        Definition.of(shop.config(**folder.settings), "orders"),
        load_of("replace", noise.schema),
    )
    directory = Directory(export)
    with directory.writing(shop.home / "state"):
        part = directory.stage(load, 0, "", [noise])
        directory.commit(load, [part], export.blank_manifest().but(complete=True))
    assert pq.read_table(BytesIO(folder.get(part.file))) == pa.table(noise)
    assert list(directory.read()) == [noise] and directory.damage() == []
