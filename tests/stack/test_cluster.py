"""The chart on a real Kubernetes API, in a namespace that admits only `restricted` pods."""

from copy import deepcopy

import pytest

from gatekeeper.config.loading import load_config
from tests.released.checkout import released
from tests.stack.cluster import running_cluster
from tests.stack.handle import unique
from tests.stack.servers import wait_until
from tests.stack.test_chart import CHART, ROLES, TOKEN

pytestmark = pytest.mark.stack

ROLE_ARN = {"eks.amazonaws.com/role-arn": "arn:aws:iam::111122223333:role/gatekeeper"}
IDENTITY = {"serviceAccountToken": {"audience": "registry", "path": "token"}}
MANAGED = {
    "image": {"tag": "two"},
    "serviceAccount": {"annotations": ROLE_ARN},
    "podLabels": {"azure.workload.identity/use": "true"},
    "extraEnv": [{"name": "AWS_REGION", "value": "eu-west-1"}],
    "mountedSecrets": ["registry-tls"],
    "extraVolumes": [{"name": "identity", "projected": {"sources": [IDENTITY]}}],
    "extraVolumeMounts": [{"name": "identity", "mountPath": "/var/run/identity"}],
    "config": {
        "registry": {
            "url": "https://registry:8081",
            "token_file": "/var/run/identity/token",
            "cert_file": "/etc/secrets/registry-tls/tls.crt",
            "key_file": "/etc/secrets/registry-tls/tls.key",
        },
        "relays": {"lake": {"topics": ["orders"]}},
        "exports": {"orders": {"topic": "orders", "table": "shop.sales.orders", "to": "/tmp/o"}},
    },
    "exportJobs": {"orders": {"schedule": "@daily"}},
    "ingress": {"enabled": True, "host": "gatekeeper.test"},
}


@pytest.fixture(scope="module")
def cluster(stack, tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("kubernetes")) as cluster:
        yield cluster


class Namespace:
    def __init__(self, cluster):
        self.cluster, self.name = cluster, unique().replace("_", "-")
        labels = {f"pod-security.kubernetes.io/{m}": "restricted" for m in ("enforce", "warn")}
        namespace = {"metadata": {"name": self.name, "labels": labels}}
        cluster.api.post("/api/v1/namespaces", json=namespace).raise_for_status()

    def helm(self, *arguments, values=None):
        done = self.cluster.helm(*arguments, "--namespace", self.name, values=values)
        assert done.returncode == 0, done.stderr
        assert "PodSecurity" not in done.stderr

    def path(self, kind):
        group = {"deployments": "apis/apps", "cronjobs": "apis/batch", "jobs": "apis/batch"}
        return f"/{group.get(kind, 'api')}/v1/namespaces/{self.name}/{kind}"

    def items(self, kind):
        return self.cluster.api.get(self.path(kind)).raise_for_status().json()["items"]

    def pods(self, tag, *components):
        """One of each component, once those and no others have pods of this image."""

        def found():
            pods = {
                pod["metadata"]["labels"]["app.kubernetes.io/component"]: pod
                for pod in self.items("pods")
                if pod["spec"]["containers"][0]["image"].endswith(f":{tag}")
            }
            return pods.keys() == set(components) and pods

        return wait_until(found, f"the pods of {components} at {tag}")

    def deployed(self):
        """What a rollback must bring back."""
        (config,) = self.items("configmaps")
        return config["data"], {d["metadata"]["name"]: d["spec"] for d in self.items("deployments")}


@pytest.fixture
def namespace(cluster):
    return Namespace(cluster)


def test_it_installs_upgrades_for_a_managed_platform_and_rolls_back(
    namespace, tmp_path, monkeypatch
):
    namespace.helm("install", "cdc", CHART, "--set", "image.tag=one")
    namespace.pods("one", *ROLES)
    first = namespace.deployed()

    namespace.helm("upgrade", "cdc", CHART, values=MANAGED)
    (cron,) = namespace.items("cronjobs")
    job = {"metadata": {"name": "now"}, "spec": cron["spec"]["jobTemplate"]["spec"]}
    namespace.cluster.api.post(namespace.path("jobs"), json=job).raise_for_status()
    accounts = {a["metadata"]["name"]: a["metadata"] for a in namespace.items("serviceaccounts")}
    pods = namespace.pods("two", *ROLES, "relay", "export")
    for pod in pods.values():
        (container,) = pod["spec"]["containers"]
        assert (
            ROLE_ARN.items() <= accounts[pod["spec"]["serviceAccountName"]]["annotations"].items()
        )
        assert MANAGED["podLabels"].items() <= pod["metadata"]["labels"].items()
        assert container["env"] == MANAGED["extraEnv"]
        mounted = {mount["mountPath"] for mount in container["volumeMounts"]}
        assert {"/var/run/identity", "/etc/secrets/registry-tls"} <= mounted
    (tmp_path / "gatekeeper.yaml").write_text(namespace.deployed()[0]["gatekeeper.yaml"])
    monkeypatch.setenv("GATEKEEPER_ADMIN_TOKEN", TOKEN)
    assert load_config(tmp_path / "gatekeeper.yaml").registry.token_file.name == "token"

    # The policy is in force, so those pods passed it.
    spec = deepcopy(pods["server"]["spec"])
    del spec["containers"][0]["securityContext"]
    lax = {"metadata": {"name": "lax"}, "spec": spec}
    refusal = namespace.cluster.api.post(namespace.path("pods"), json=lax)
    assert 'violates PodSecurity "restricted' in refusal.json()["message"]

    namespace.helm("rollback", "cdc")
    assert namespace.deployed() == first
    assert not namespace.items("cronjobs")
    namespace.pods("one", *ROLES)


def test_the_released_chart_upgrades_with_its_values_and_is_rolled_back_to(namespace):
    with released("helm") as checkout:
        values = {"image": {"tag": "one"}, "scanner": {"replicas": 3}}
        namespace.helm("install", "cdc", checkout.path / "helm", values=values)
    namespace.pods("one", *ROLES)
    first = namespace.deployed()

    # `--reuse-values` keeps the released chart's defaults too, and takes none of this one's.
    namespace.helm("upgrade", "cdc", CHART, "--reuse-values", "--set", "image.tag=two")
    namespace.pods("two", *ROLES)
    assert namespace.deployed()[1]["cdc-gatekeeper-scanner"]["replicas"] == 3
    relay = {"config": {"relays": MANAGED["config"]["relays"]}}
    with pytest.raises(AssertionError, match="--reset-then-reuse-values"):
        namespace.helm("upgrade", "cdc", CHART, "--reuse-values", values=relay)
    namespace.helm("upgrade", "cdc", CHART, "--reset-then-reuse-values", values=relay)
    namespace.pods("two", *ROLES, "relay")

    namespace.helm("rollback", "cdc", 1)
    assert namespace.deployed() == first
    namespace.pods("one", *ROLES)
