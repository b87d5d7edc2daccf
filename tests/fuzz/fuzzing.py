"""One input for one reader, made from a seed."""

import contextlib
import json
import random
import time

import yaml

from moorage.api.errors import InvalidInput
from tests.fuzz.mutations import changed_bytes, changed_object
from tests.fuzz.readers import READERS

MAX_CPU_SECONDS = 5


def attempt(reader, seed, folder):
    """Raises if the reader has a fault. The input stays in the folder."""
    rng = random.Random(f"{reader}/{seed}")
    read, samples = READERS[reader]
    sample = rng.choice(samples)
    by_bytes = rng.random() < 0.25
    value = sample if by_bytes else changed_object(sample, rng)
    if reader == "kinds":
        data = yaml.dump(value, Dumper=yaml.CSafeDumper)
    elif reader != "events" and isinstance(value, list) and rng.random() < 0.5:
        data = yaml.dump_all(value, Dumper=yaml.CSafeDumper)
    else:
        data = json.dumps(value)
    path = folder / reader / "a.json"
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(changed_bytes(data.encode(), rng) if by_bytes else data.encode())
    start = time.process_time()
    with contextlib.suppress(InvalidInput):
        read(path)
    spent = time.process_time() - start
    assert spent < MAX_CPU_SECONDS, f"it took {spent:.1f} s"
