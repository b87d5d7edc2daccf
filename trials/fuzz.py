"""Fuzz the readers under a cap on memory: `python -m trials.fuzz --inputs 2000`."""

import argparse
import resource
import sys
import tempfile
import traceback
from pathlib import Path

from tests.fuzz.fuzzing import attempt
from tests.fuzz.readers import READERS

MAX_MEMORY = 2**30

parser = argparse.ArgumentParser(prog="python -m trials.fuzz", description=__doc__)
parser.add_argument("--reader", action="append", choices=READERS, help="default: all")
parser.add_argument("--inputs", type=int, default=1000, help="for each reader")
parser.add_argument("--seed", type=int, default=0, help="of the first input")
options = parser.parse_args()

resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY, MAX_MEMORY))
faults = 0
with tempfile.TemporaryDirectory() as folder:
    for reader in options.reader or READERS:
        for seed in range(options.seed, options.seed + options.inputs):
            try:
                attempt(reader, seed, Path(folder))
            except Exception as error:
                faults += 1
                place = traceback.extract_tb(error.__traceback__)[-1]
                print(f"--reader {reader} --seed {seed} --inputs 1: {repr(error)[:300]}")
                print(f"    at {place.filename}:{place.lineno}")
        print(f"{reader}: {options.inputs} inputs")
print(f"{faults} faults")
sys.exit(bool(faults))
