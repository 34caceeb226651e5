"""Many seeds of the simulation, for `make faults`. One seed is told step by step."""

import argparse
import json
import logging
import sys
from collections import Counter
from importlib import import_module

from tests.simulation.run import Simulation, Violation

PLAYS = {
    "today": "Simulation",
    "relayed": "RelayedSimulation",
    "forgetful": "ForgetfulSimulation",
    "released": "Simulation",
}

parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
parser.add_argument("--first", type=int, default=0)
parser.add_argument("--seeds", type=int, default=3000)
parser.add_argument("--product", choices=PLAYS, default="today")
arguments = parser.parse_args()

logging.disable(logging.WARNING)
module = import_module(f"tests.simulation.{arguments.product}")
play = getattr(module, PLAYS[arguments.product], Simulation)
counts, violations = Counter(), Counter()
for seed in range(arguments.first, arguments.first + arguments.seeds):
    simulation = play(seed, module.Product, *[print] * (arguments.seeds == 1))
    try:
        counts += simulation.run()
    except Violation as violation:
        violations[violation.args[0]] += 1
        print(seed, *violation.args, simulation.setup, file=sys.stderr)
print(json.dumps({"seeds": arguments.seeds, **counts, "violations": violations}))
sys.exit(bool(violations))
