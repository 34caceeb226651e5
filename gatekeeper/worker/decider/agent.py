"""The Faust app: it shares the observations' partitions among workers, and delivers records.

Faust's tables, producer and `exactly_once` stay unused, since each can lose or double output.
"""

import asyncio
import logging
from collections.abc import Callable
from typing import Any

import faust
from faust.app import base
from faust.types import StreamT
from faust.types.transports import TransportT

from gatekeeper.config.sections import Config
from gatekeeper.kafka.clients import SESSION_TIMEOUT_MS
from gatekeeper.kafka.polling import sent_at
from gatekeeper.kafka.topics import Topics
from gatekeeper.worker.decider.credentials import faust_credentials
from gatekeeper.worker.decider.driver import Transport
from gatekeeper.worker.decider.journal import Input, is_forwarded


class _App(faust.App):
    logger = logging.getLogger("faust.app")

    class BootStrategy(base.BootStrategy):
        enable_kafka_producer = False
        enable_web = False

    def _create_directories(self) -> None:
        """It keeps nothing on disk, and the file system may be read-only."""

    def _new_transport(self) -> TransportT:
        return Transport(self.conf.broker_consumer, self)


def build_app(
    config: Config,
    deliver: Callable[[int, Input], None],
    assign: Callable[[set[int] | None], None],
) -> faust.App:
    """`assign` gets None when a rebalance begins. Neither callback may block or raise."""
    session = int(config.kafka.get("session.timeout.ms", SESSION_TIMEOUT_MS)) / 1000
    app = _App(
        f"{config.namespace}.decider",
        broker=[f"kafka://{s.strip().rpartition('://')[2]}" for s in _servers(config)],
        broker_credentials=faust_credentials(config.kafka),
        broker_client_id=config.namespace,
        broker_session_timeout=session,
        broker_rebalance_timeout=session,
        broker_request_timeout=max(30, 2 * session),
        # A survivor learns of a rebalance from its next heartbeat, which adds to the failover.
        broker_heartbeat_interval=min(1, session / 6),
        key_serializer="raw",
        value_serializer="raw",
        topic_allow_declare=False,
        topic_disable_leader=True,
        table_standby_replicas=0,
        stream_wait_empty=False,
        web_enabled=False,
        loop=asyncio.get_running_loop(),
    )

    @app.agent(app.topic(Topics(config).observations, allow_empty=True), concurrency=1)
    async def observations(stream: StreamT[bytes]) -> None:
        async for event in stream.events():
            message = event.message
            at, forwarded = sent_at(message.timestamp), is_forwarded(message.headers)
            deliver(message.partition, Input(message.offset, message.value, at, forwarded))

    @app.on_partitions_revoked.connect
    async def revoked(*_: Any, **__: Any) -> None:
        assign(None)

    @app.on_partitions_assigned.connect
    async def assigned(_: faust.App, /, *places: Any, **__: Any) -> None:
        assign({place.partition for place in places[0]})

    return app


def _servers(config: Config) -> list[str]:
    return str(config.kafka["bootstrap.servers"]).split(",")
