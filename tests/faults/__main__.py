"""The long fault run: `make faults`."""

import argparse
import random
import sys
import tempfile
from pathlib import Path

from tests.faults.run import FAULTS, run
from tests.stack.lifecycle import running

parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--rounds", type=int, default=4, help="how often each fault is injected")
parser.add_argument("--changes", type=int, default=5600)
parser.add_argument("--unfenced", action="store_true", help="turn fencing off, and expect doubles")
arguments = parser.parse_args()

faults = list(FAULTS * arguments.rounds)
random.Random(arguments.seed).shuffle(faults)
home = Path(tempfile.mkdtemp(prefix="gatekeeper-faults-"))
print(f"logs are in {home}")
with running() as stack:
    module = "tests.faults.unfenced" if arguments.unfenced else "gatekeeper"
    report, done = run(
        stack,
        home,
        seed=arguments.seed,
        changes=arguments.changes,
        tables=200,
        sources=10,
        faults=faults,
        module=module,
    )
print(dict(done), report, sep="\n")
sys.exit(not (report.doubled if arguments.unfenced else report.clean))
