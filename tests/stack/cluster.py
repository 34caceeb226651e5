"""A Kubernetes control plane on loopback. It has no node, so pods are admitted and stay Pending."""

import os
import secrets
import ssl
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import trustme
import yaml

from tests.stack.provision import program
from tests.stack.servers import HOST, Server, free_port

CONTROLLERS = "deployment,replicaset,job,serviceaccount,garbagecollector"


class Cluster:
    def __init__(self, home: Path):
        self.home, self.port, self.kubeconfig = home, free_port(), home / "kubeconfig"
        url, token, authority = f"https://{HOST}:{self.port}", secrets.token_hex(), trustme.CA()
        authority.cert_pem.write_to_path(home / "ca.pem")
        issued = authority.issue_cert(HOST)
        issued.cert_chain_pems[0].write_to_path(home / "cert.pem")
        issued.private_key_pem.write_to_path(home / "key.pem")
        (home / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        cluster = {"server": url, "certificate-authority": str(home / "ca.pem")}
        kubeconfig = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "own", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": token}}],
            "contexts": [{"name": "own", "context": {"cluster": "own", "user": "admin"}}],
            "current-context": "own",
        }
        self.kubeconfig.write_text(yaml.safe_dump(kubeconfig))
        self.api = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {token}"},
            verify=ssl.create_default_context(cafile=home / "ca.pem"),
            timeout=60,
            trust_env=False,
        )

    @property
    def environment(self) -> dict[str, str]:
        """Nothing of the caller's, which may name a real cluster."""
        return {"HOME": str(self.home), "PATH": os.defpath, "KUBECONFIG": str(self.kubeconfig)}

    def helm(self, *arguments, values=None) -> subprocess.CompletedProcess:
        command = [program("helm"), "--kubeconfig", self.kubeconfig, *map(str, arguments)]
        if values is not None:
            command += ["--values", "-"]
        text = yaml.safe_dump(values)
        return subprocess.run(
            command, input=text, env=self.environment, capture_output=True, text=True
        )

    def is_ready(self) -> bool:
        with suppress(httpx.TransportError):
            return self.api.get("/readyz").is_success
        return False


@contextmanager
def running_cluster(home: Path) -> Iterator[Cluster]:
    cluster = Cluster(home)
    clients, peers = (f"http://{HOST}:{free_port()}" for _ in range(2))
    with ExitStack() as running:

        def start(name, flags):
            (home / name).mkdir()
            command = [program(name), *(f"--{flag}={value}" for flag, value in flags.items())]
            server = Server(home / name, command, env=cluster.environment)
            running.callback(server.stop)
            return server

        running.enter_context(cluster.api)
        etcd = {
            "data-dir": home / "etcd/data",
            "unsafe-no-fsync": "true",  # A busy disk would fail the API's requests.
            "listen-client-urls": clients,
            "advertise-client-urls": clients,
            "listen-peer-urls": peers,
            "initial-advertise-peer-urls": peers,
            "initial-cluster": f"default={peers}",
        }
        api = {
            "etcd-servers": clients,
            "bind-address": HOST,
            "advertise-address": HOST,
            "secure-port": cluster.port,
            "endpoint-reconciler-type": "none",
            "tls-cert-file": home / "cert.pem",
            "tls-private-key-file": home / "key.pem",
            "token-auth-file": home / "tokens.csv",
            "authorization-mode": "RBAC",
            "service-cluster-ip-range": "10.96.0.0/24",
            "service-account-key-file": home / "key.pem",
            "service-account-signing-key-file": home / "key.pem",
            "service-account-issuer": cluster.api.base_url,
        }
        controllers = {
            "kubeconfig": cluster.kubeconfig,
            "secure-port": 0,
            "leader-elect": "false",
            "controllers": CONTROLLERS,
            "kube-api-qps": 500,
        }
        start("etcd", etcd)
        start("kube-apiserver", api).wait_ready(cluster.is_ready)
        start("kube-controller-manager", controllers)
        yield cluster
