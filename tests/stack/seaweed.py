"""SeaweedFS: an S3 server with an Iceberg REST catalog."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tests.stack.handle import Stack, unique
from tests.stack.provision import program, provision
from tests.stack.servers import HOST, Server, free_port, wait_until

BUCKET = "shared"
"""It is there from the start."""
KEY, SECRET, REGION = "dummy", "dummy", "us-east-1"
READER = "reader"
"""The key, and the secret, of an account that may not write."""

_ENVIRONMENT = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}
_ACCOUNTS = {KEY: ["Admin", "Read", "List", "Tagging", "Write"], READER: ["Read", "List"]}


@dataclass(frozen=True)
class Seaweed:
    port: int
    catalog_port: int

    @property
    def endpoint(self) -> str:
        return f"http://{HOST}:{self.port}"

    @property
    def storage(self) -> dict:
        """An export's `storage`, which is s3fs's options."""
        region = {"region_name": REGION}
        return {
            "endpoint_url": self.endpoint,
            "key": KEY,
            "secret": SECRET,
            "client_kwargs": region,
        }

    def client(self, service: str = "s3", **config):
        return boto3.client(
            service,
            endpoint_url=self.endpoint,
            aws_access_key_id=KEY,
            aws_secret_access_key=SECRET,
            region_name=REGION,
            config=Config(retries={"total_max_attempts": 1}, **config),
        )

    def bucket(self) -> str:
        """A new one. Each takes volumes of its own, so tests had better share one."""
        self.client().create_bucket(Bucket=(name := unique().replace("_", "-")))
        self._keep_uploads(name)
        return name

    def catalog(self) -> dict:
        """pyiceberg's properties of a REST catalog, on a new table bucket."""
        self.client("s3tables").create_table_bucket(name=(name := unique().replace("_", "-")))
        self._keep_uploads(name)
        account = {"access-key-id": KEY, "secret-access-key": SECRET, "region": REGION}
        return {
            "type": "rest",
            "uri": f"http://{HOST}:{self.catalog_port}",
            "warehouse": f"s3://{name}/",
            "prefix": name,
            "rest.sigv4-enabled": "true",
            "rest.signing-name": "s3",
            "rest.signing-region": REGION,
            "s3.endpoint": self.endpoint,
            **{f"{of}.{key}": value for of in ("s3", "client") for key, value in account.items()},
        }

    def stores(self) -> bool:
        """For its first 15 s it takes one write, and keeps every other waiting."""
        client = self.client(read_timeout=1)
        try:
            if BUCKET not in [bucket["Name"] for bucket in client.list_buckets()["Buckets"]]:
                client.create_bucket(Bucket=BUCKET)
            self._keep_uploads(BUCKET)
            return all(client.put_object(Bucket=BUCKET, Key=key, Body=b"probe") for key in "ab")
        except (BotoCoreError, ClientError):
            return False

    def _keep_uploads(self, bucket: str) -> None:
        """SeaweedFS 4.18 deletes a bucket's folder of uploads when that looks empty, and with it
        any that has just begun. One that never ends keeps the folder."""
        self.client().create_multipart_upload(Bucket=bucket, Key="idle/idle/data/idle.parquet")


@contextmanager
def running_seaweed(stack: Stack | None = None) -> Iterator[Seaweed]:
    """The stack's, if it has one; or else a new one, for this block.

    Meanwhile no client of this process, or of its children, looks elsewhere for credentials.
    """
    with mock.patch.dict(os.environ, _ENVIRONMENT):
        if stack and stack.catalog_port:
            seaweed = Seaweed(stack.ports["seaweed"], stack.catalog_port)
            wait_until(seaweed.stores, f"SeaweedFS to store; see {stack.home}/seaweed/server.log")
            yield seaweed
            return
        provision()
        seaweed = Seaweed(free_port(), free_port())
        with TemporaryDirectory(prefix="gatekeeper-seaweed-") as home:
            server = start_seaweed(Path(home), seaweed.port, seaweed.catalog_port)
            try:
                server.wait_ready(seaweed.stores)
                yield seaweed
            finally:
                server.stop()


def start_seaweed(home: Path, port: int, catalog_port: int) -> Server:
    identities = [
        {"name": key, "credentials": [{"accessKey": key, "secretKey": key}], "actions": actions}
        for key, actions in _ACCOUNTS.items()
    ]
    (home / "s3.json").write_text(json.dumps({"identities": identities}))
    inner = ("master", "volume", "filer")
    options = {
        "dir": home,
        **dict.fromkeys(("ip", "ip.bind", "s3.ip.bind"), HOST),
        **{f"{part}.{kind}": free_port() for part in inner for kind in ("port", "port.grpc")},
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 64,
        "volume.max": 500,
        "filer.localSocket": home / "filer.sock",
        "s3": "true",
        "s3.port": port,
        "s3.port.grpc": free_port(),
        "s3.port.iceberg": catalog_port,
        "s3.config": home / "s3.json",
        "s3.localSocket": home / "s3.sock",
    }
    flags = [f"-{name}={value}" for name, value in options.items()]
    return Server(home, [program("weed"), "server", *flags])
