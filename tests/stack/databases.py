"""The database servers, and scratch databases on them."""

import os
import pwd
import subprocess
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psycopg
import pymysql
from pymysql.constants import CLIENT

from tests.stack.provision import program
from tests.stack.servers import HOST, Server, StackError

DIALECTS = ("mysql", "mariadb", "postgres")


@dataclass(frozen=True)
class Database:
    """One database on one server, reached as the superuser, who has no password."""

    dialect: str
    port: int
    name: str
    host: str = HOST

    @property
    def user(self) -> str:
        return "postgres" if self.dialect == "postgres" else "root"

    @property
    def url(self) -> str:
        scheme = "postgresql" if self.dialect == "postgres" else self.dialect
        return f"{scheme}://{self.user}@{self.host}:{self.port}/{self.name}"

    def connect(self):
        """A psycopg or PyMySQL connection that commits each statement."""
        if self.dialect == "postgres":
            return psycopg.connect(self.url, autocommit=True)
        return pymysql.connect(
            host=self.host,
            port=self.port,
            user=self.user,
            database=self.name,
            autocommit=True,
            client_flag=CLIENT.MULTI_STATEMENTS,
        )

    def execute(self, *statements: str) -> list[tuple]:
        """Runs the statements on one connection, and returns the rows of the last."""
        with self.connect() as connection, connection.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)
                while cursor.nextset():
                    pass
            return list(cursor.fetchall()) if cursor.description else []

    def answers(self) -> bool:
        try:
            return bool(self.execute("SELECT 1"))
        except (psycopg.OperationalError, pymysql.OperationalError):
            return False


def system_database(dialect: str, port: int) -> Database:
    return Database(dialect, port, "postgres" if dialect == "postgres" else "mysql")


@contextmanager
def scratch_database(system: Database, name: str | None = None) -> Iterator[Database]:
    name = name or f"db_{uuid.uuid4().hex[:10]}"
    system.execute(f"CREATE DATABASE {name}")
    try:
        yield Database(system.dialect, system.port, name)
    finally:
        force = " WITH (FORCE)" if system.dialect == "postgres" else ""
        system.execute(f"DROP DATABASE IF EXISTS {name}{force}")


def start_mysql(home: Path, port: int) -> Server:
    mysqld = [program("mysqld"), *_files(home)]
    _initialize([*mysqld, "--initialize-insecure", "--innodb-flush-method=nosync"])
    return Server(home, [*mysqld, *_serving(home, port), "--mysqlx=OFF"])


def start_mariadb(home: Path, port: int) -> Server:
    root_access = "--auth-root-authentication-method=normal"
    _initialize([program("mariadb-install-db"), *_files(home), root_access, "--skip-test-db"])
    binlog = ["--log-bin=binlog", "--binlog-format=ROW"]
    return Server(home, [program("mariadbd"), *_files(home), *_serving(home, port), *binlog])


def start_postgres(home: Path, port: int) -> Server:
    account = {}
    if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
        nobody = pwd.getpwnam("nobody")
        os.chown(home, nobody.pw_uid, nobody.pw_gid)
        account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
    data = ["-D", home / "data"]
    cluster = ["-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync"]
    _initialize([program("initdb"), *data, *cluster], cwd=home, **account)
    settings = {
        "listen_addresses": HOST,
        "port": port,
        "unix_socket_directories": "",
        "wal_level": "logical",
        "max_replication_slots": 32,
        "max_wal_senders": 32,
        "timezone": "UTC",
        "fsync": "off",
    }
    options = [f"--{name}={value}" for name, value in settings.items()]
    return Server(home, [program("postgres"), *data, *options], **account)


def _files(home):
    as_root = ["--user=root"] if os.geteuid() == 0 else []
    return ["--no-defaults", f"--datadir={home / 'data'}", *as_root]


def _serving(home, port):
    return [
        f"--bind-address={HOST}",
        f"--port={port}",
        f"--socket={home / 'socket'}",
        "--server-id=1",
        "--character-set-server=utf8mb4",
        "--default-time-zone=+00:00",
        "--innodb-flush-log-at-trx-commit=0",
        "--sync-binlog=0",
    ]


def _initialize(command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    if done.returncode:
        raise StackError(f"{command[0]} failed:\n{(done.stdout + done.stderr)[-3000:]}")
