import subprocess
import sys


def test_a_check_loads_no_other_command_and_no_client(tmp_path):
    (tmp_path / "new.sql").write_text("CREATE TABLE t (id int)")
    code = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules));"
        "from gatekeeper.cli.main import main; main()"
    )
    command = [sys.executable, "-c", code, "check", "new.sql"]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    loaded = set(ran.stdout.split())
    assert "gatekeeper.check.rehearsal" in loaded
    unwanted = {"gatekeeper.cli.status", "gatekeeper.verdicts", "confluent_kafka", "httpx", "yaml"}
    assert not loaded & unwanted
