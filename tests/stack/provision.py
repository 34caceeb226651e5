"""Installs what the stack runs. Each step is skipped once it is done.

It imports the standard library alone, so that it can run before the project is installed.
"""

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.stack.servers import StackError

# Outside the clone: root runs PostgreSQL as `nobody`, who may not be able to enter the clone.
TOOLS = Path(
    os.environ.get("GATEKEEPER_STACK_TOOLS")
    or Path(tempfile.gettempdir(), f"gatekeeper-stack-tools-{os.geteuid()}")
).absolute()
CLASSPATH = str(TOOLS / "jars" / "*")
SINK_CLASSPATH = str(TOOLS / "iceberg-worker" / "*")
SINK_PLUGINS = TOOLS / "iceberg-plugin"

POM = Path(__file__).with_name("pom.xml")
SINK_WORKER = Path(__file__).with_name("iceberg_sink") / "worker.xml"
SINK_PLUGIN = SINK_WORKER.with_name("plugin.xml")
APICURIO = "io.apicurio:apicurio-registry-app:2.3.1.Final:tar.gz:all"
APICURIO_3 = "io.apicurio:apicurio-registry-app:3.3.3:tar.gz:all"
CONDA_PACKAGES = ("mysql-server=8", "mysql-client=8", "postgresql", "kubernetes-helm")
SEAWEEDFS = "seaweedfs=4.18"
MONGODB = "mongodb=8.3"
# These need none of their dependencies: a node's programs, and a desktop's libraries.
KUBERNETES = ("--no-deps", "kubernetes-server=1.34", "etcd")
OPENJDK = ("--no-deps", "openjdk=21")
DEBIAN_PACKAGES = {
    "mariadbd": "mariadb-server-core",
    "mariadb": "mariadb-client-core",
    "pt-online-schema-change": "percona-toolkit",
    "chromium": "chromium",
}


def program(name: str) -> str:
    """The full path of a provisioned program."""
    if path := _find(name):
        return path
    raise StackError(f"{name} is not installed; the test stack needs it on PATH")


def java_21() -> Path | None:
    """A Java of that version or later: the machine's own, or else the one provisioned."""
    for release in (
        *Path("/usr/lib/jvm").glob("*/release"),
        *TOOLS.glob("openjdk/lib/jvm/release"),
    ):
        version = re.search(r'JAVA_VERSION="(\d+)', release.read_text())
        if version and int(version[1]) >= 21:
            return release.parent / "bin/java"
    return None


def provision() -> None:
    TOOLS.mkdir(mode=0o755, parents=True, exist_ok=True)
    if TOOLS.stat().st_uid != os.geteuid():
        raise StackError(f"{TOOLS} belongs to another user; set GATEKEEPER_STACK_TOOLS")
    with (TOOLS / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        _once("jars", POM.read_text(), _jars)
        _once("iceberg-worker", SINK_WORKER.read_text(), lambda to: _jars(to, SINK_WORKER))
        _once(SINK_PLUGINS.name, SINK_PLUGIN.read_text(), _sink_plugin)
        _once("apicurio", APICURIO, _apicurio)
        _once("apicurio-3", APICURIO_3, lambda to: _apicurio(to, APICURIO_3))
        _once("kubernetes", " ".join(KUBERNETES), lambda to: _conda(to, KUBERNETES))
        if (java := java_21()) is None or java.is_relative_to(TOOLS):
            _once("openjdk", " ".join(OPENJDK), lambda to: _conda(to, OPENJDK))
        _once("conda", " ".join(CONDA_PACKAGES), _conda)
        _once("seaweedfs", SEAWEEDFS, lambda to: _conda(to, [SEAWEEDFS]))
        _once("mongodb", MONGODB, lambda to: _conda(to, [MONGODB]))
        _debian()
        if not _find("promtool"):
            _once("prometheus", "prometheus", _promtool)


def _find(name):
    ours = ("conda", "seaweedfs", "mongodb", "kubernetes", "prometheus/usr")
    folders = [str(TOOLS / each / "bin") for each in ours]
    folders += os.environ.get("PATH", os.defpath), "/usr/sbin"
    return shutil.which(name, path=os.pathsep.join(folders))


def _once(name, recipe, install):
    """The stamp is written last, so an interrupted install starts again from nothing."""
    folder = TOOLS / name
    stamp = folder / f".done-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"
    if not stamp.exists():
        print(f"installing {name} in {folder}", flush=True)
        shutil.rmtree(folder, ignore_errors=True)
        install(folder)
        stamp.touch()


def _jars(folder, pom=POM, *options):
    goal = ["dependency:copy-dependencies", "-DincludeScope=runtime", *options]
    _run(program("mvn"), "-q", "-B", "-f", pom, *goal, f"-DoutputDirectory={folder}")


def _sink_plugin(folder):
    _jars(folder / "iceberg", SINK_PLUGIN, "-DexcludeArtifactIds=slf4j-api")


def _apicurio(folder, artifact=APICURIO):
    goal = ["dependency:copy", f"-Dartifact={artifact}"]
    _run(program("mvn"), "-q", "-B", *goal, f"-DoutputDirectory={folder}")
    (archive,) = folder.glob("*.tar.gz")
    _run("tar", "-xzf", archive, cwd=folder)
    archive.unlink()


def _conda(folder, packages=CONDA_PACKAGES):
    channel = ["--override-channels", "-c", "conda-forge"]
    _run(program("micromamba"), "create", "-qy", "-p", folder, *channel, *packages)


def _debian():
    missing = [package for name, package in DEBIAN_PACKAGES.items() if not _find(name)]
    if not missing:
        return
    if not _find("apt-get"):
        raise StackError(f"install your system's equivalents of: {' '.join(missing)}")
    print(f"installing Debian's {' '.join(missing)}", flush=True)
    sudo = [] if os.geteuid() == 0 else [program("sudo")]
    apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    _run(*apt, "update")
    _run(*apt, "install", "-y", "--no-install-recommends", *missing)


def _promtool(folder):
    """Unpacked, because installing the package would start a Prometheus server."""
    folder.mkdir()
    _run(program("apt-get"), "download", "prometheus", cwd=folder)
    _run("dpkg-deb", "--extract", *folder.glob("*.deb"), folder)


def _run(*command, cwd=TOOLS):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, umask=0o022)
    if done.returncode:
        output = (done.stdout + done.stderr)[-3000:]
        raise StackError(f"failed: {' '.join(map(str, command))}\n{output}")


if __name__ == "__main__":
    try:
        provision()
    except (StackError, OSError) as error:
        sys.exit(f"test stack: {error}")
