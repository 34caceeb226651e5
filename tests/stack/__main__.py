"""Real Kafka, Kafka Connect with Debezium, Apicurio Registry and three databases, on loopback."""

import argparse
import signal
import subprocess
import sys

import yaml

from tests.stack.databases import DIALECTS, Database
from tests.stack.debezium import Connector, connector_properties
from tests.stack.lifecycle import STATE, attach, down, running, up
from tests.stack.servers import StackError

SAMPLE = """
CREATE DATABASE IF NOT EXISTS sales;
CREATE TABLE IF NOT EXISTS sales.customers (id BIGINT PRIMARY KEY, email VARCHAR(120) NOT NULL);
CREATE TABLE IF NOT EXISTS sales.orders (
    id BIGINT PRIMARY KEY, customer_id BIGINT NOT NULL, total DECIMAL(10,2) NOT NULL);
INSERT IGNORE INTO sales.customers VALUES (1, 'a@example.com'), (2, 'b@example.com');
INSERT IGNORE INTO sales.orders VALUES (1, 1, 19.99), (2, 1, 5.00), (3, 2, 240.50)
"""


def bring_up(sample):
    stack = attach() or up()
    config = STATE / "gatekeeper.yaml"
    settings = stack.settings(namespace="gatekeeper")
    addresses = {"kafka": stack.bootstrap, "registry": stack.registry_url}
    addresses |= {"connect": stack.connect_url} | {d: stack.server(d).url for d in DIALECTS}
    for name, address in (addresses | {"logs": stack.home, "config": config}).items():
        print(f"{name:9}{address}")
    if sample:
        settings["topics"] = add_sample(stack).topics
        client = f"{stack.program('mysql')} -h 127.0.0.1 -P {stack.ports['mysql']} -u root"
        print(
            f"\nDebezium follows the MySQL database `sales`. To follow docs/tutorial.md, paste:\n"
            f"  export KAFKA={stack.bootstrap}\n"
            f"  alias mysql='{client}'"
        )
    config.write_text(yaml.safe_dump(settings, sort_keys=False))


def add_sample(stack):
    stack.server("mysql").execute(SAMPLE)
    sales = Database("mysql", stack.ports["mysql"], "sales")
    connector = Connector(stack.connect_url, sales, "shop")
    connector.create(connector_properties(connector, "json", stack.bootstrap, stack.apicurio_url))
    return connector


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.stack", description=__doc__)
    commands = parser.add_subparsers(dest="action", required=True)
    start = commands.add_parser("up", help="install and start the stack, and leave it running")
    start.add_argument("--sample", action="store_true", help="add a database and its connector")
    commands.add_parser("down", help="stop it and delete its data")
    run = commands.add_parser("run", help="run a command; start the stack for it if none is up")
    run.add_argument("command", nargs="+")
    arguments = parser.parse_args()

    # The servers are in sessions of their own, so a cancelled job must get to stop them.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        match arguments.action:
            case "up":
                bring_up(arguments.sample)
            case "down":
                down()
            case "run":
                with running():
                    return subprocess.call(arguments.command)
    except (StackError, OSError) as error:
        return f"test stack: {error}"
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
