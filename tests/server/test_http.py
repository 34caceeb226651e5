import math
import socket
from dataclasses import dataclass

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from gatekeeper.model.errors import InputError
from gatekeeper.server.http import HttpServer
from gatekeeper.worker.worker import Worker
from tests.server.serving import CREATE_ORDERS, RESCALE, TOKENS, configured, serving


@dataclass
class Reporting:
    name: str = "scanner"
    outage: str | None = None
    fault: str | None = None

    def unready(self):
        return self.outage

    def stuck(self):
        return self.fault


def scrape(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {sample.name: sample.value for family in families for sample in family.samples}


def test_a_busy_port_is_refused_at_once(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        listen = f"127.0.0.1:{taken.getsockname()[1]}"
        with pytest.raises(InputError, match=f"cannot listen on {listen}.*in use"):
            HttpServer(configured(tmp_path, {"listen": listen}), None, None, [])


@pytest.mark.parametrize("listen", ["0.0.0.0:0", "[::]:0", "0:0"])
def test_it_will_not_listen_beyond_loopback_without_tokens(tmp_path, listen):
    with pytest.raises(InputError, match=r"Set http\.tokens"):
        HttpServer(configured(tmp_path, {"listen": listen}), None, None, [])


def test_an_outage_fails_readiness_and_only_being_stuck_fails_liveness(tmp_path):
    part = Reporting()
    server = HttpServer(configured(tmp_path), None, None, [part])
    with Worker([server]), httpx.Client(base_url=server.url) as client:

        def probes():
            statuses = [client.head(path).status_code for path in ("/healthz", "/readyz")]
            return *statuses, scrape(client)["gatekeeper_part_ready"]

        assert probes() == (200, 200, 1)
        part.outage = "no broker"
        assert probes() == (200, 503, 0)
        assert client.get("/readyz").json() == {"ok": False, "parts": {"scanner": "no broker"}}
        part.outage, part.fault = None, "deadlocked"
        assert probes() == (503, 503, 0)
        # With no store there is nothing else to serve.
        assert {client.get(p).status_code for p in ("/", "/subjects", "/openapi.json")} == {404}


def test_a_table_in_trouble_fails_no_probe_and_is_named_to_whoever_may_read(tmp_path):
    decider, tables = Reporting("decider"), {"shop.sales.big": "it cannot be decided"}
    decider.troubled = tables.copy
    server = HttpServer(configured(tmp_path, {"tokens": TOKENS}), None, None, [decider])
    reader = {"Authorization": f"Bearer {TOKENS['dashboard']['token']}"}
    with Worker([server]), httpx.Client(base_url=server.url, timeout=60) as client:

        def told(headers):
            return client.get("/readyz", headers=headers).raise_for_status().json()

        assert told(reader)["troubled"] == {"count": 1, "tables": tables}
        assert told({})["troubled"] == {"count": 1, "tables": {}}
        tables.clear()
        assert told(reader) == {"ok": True, "parts": {"decider": "ok"}}


def test_metrics_follow_the_holds(tmp_path):
    with serving(configured(tmp_path, tables={"*.audit": {"on_drift": "warn"}})) as api:
        api.apply(CREATE_ORDERS, "CREATE TABLE audit (a INT, b INT)")
        assert scrape(api)["gatekeeper_oldest_hold_seconds"] == 0
        api.apply(RESCALE, "ALTER TABLE audit DROP b")
        metrics = scrape(api)
    counts = [metrics[f"gatekeeper_{kind}tables"] for kind in ("", "held_", "warning_")]
    assert counts == [2, 1, 1]
    assert metrics["gatekeeper_oldest_hold_seconds"] > 0


def test_a_decider_that_never_ran_does_not_look_healthy(tmp_path, embedded_kafka):
    with serving(configured(tmp_path, kafka=embedded_kafka)) as api:
        assert scrape(api)["gatekeeper_heartbeat_age_seconds"] == math.inf
        assert api.get("/api/v1/tables").json()["heartbeat_age_seconds"] is None
        assert "No decider has been heard" in api.get("/").text


def test_holds_are_named_up_to_a_bound_and_only_to_a_reader(tmp_path):
    def holds():
        families = text_string_to_metric_families(api.get("/metrics").text)
        samples = {family.name: family.samples for family in families}
        named = [sample.labels for sample in samples["gatekeeper_held"]]
        return named, samples["gatekeeper_held_omitted"][0].value

    consumers = {"billing": {"table": "shop.*", "owner": "payments"}}
    http = {"tokens": TOKENS, "max_held_series": 2}
    with serving(configured(tmp_path, http, consumers=consumers)) as api:
        api.sign_in("pipeline")
        for shard in "ba":
            api.apply(CREATE_ORDERS, RESCALE, database=shard)
        oldest = {"table": "shop.b.orders", "consumer": "billing", "owner": "payments"}
        assert holds() == ([oldest, oldest | {"consumer": "*", "owner": ""}], 2)
        api.headers["Authorization"] = "Bearer a-token-of-nobody"
        assert holds() == ([], 4)
        del api.headers["Authorization"]
        assert holds() == ([], 4)
