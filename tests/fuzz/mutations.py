"""Small, seeded changes to an object or to the bytes of a file."""

import copy
import json

ODD_VALUES = [
    *(None, True, False, 0, -1, 1.5, 2**31, 2**63, 10**30, 1e308),
    *("", " ", "-", "/", "~", "0", "-1", "1e99", "8Ei", "9" * 5000),
    *("nan", "inf", "²", "\x00", "\x1b[2J"),
    *([], [None], [[]], [{}], ["x"], {}, {"": ""}, {"name": {}}, "[]", "{}", "[{}]", "null"),
]  # fmt: skip
ODD_BYTES = [
    *(b"\x00", b"\xff", b"\xef\xbb\xbf", b"\r", b"\t", b"\n---\n", b"\\ud800"),
    *(b"1e999", b"9" * 5000),
    *(b"&a ", b"*a ", b"<<: ", b"!!set ", b"!!binary ", b"!!timestamp ", b"!!int ", b"? ", b"0o9"),
    *(b"{", b"}", b"[", b"]", b'"', b":", b",", b"[" * 3000, b'{"a":' * 3000, b"2026-13-45"),
]  # fmt: skip


def places(value):
    """Each container in the value with each of its keys."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def changed_object(value, rng):
    value = copy.deepcopy(value)
    for _ in range(rng.choice((1, 1, 2, 4))):
        if not (everywhere := list(places(value))):
            break
        (parent, key), (source, other) = rng.choice(everywhere), rng.choice(everywhere)
        old, move = parent[key], rng.random()
        if move < 0.15:
            del parent[key]
        elif move < 0.3:
            parent[key] = copy.deepcopy(source[other])
        elif move < 0.35:
            parent[key] = [old] * rng.choice((1, 2, 300))
        elif move < 0.7 and isinstance(old, str):
            parent[key] = _changed_text(old, rng)
        else:
            parent[key] = copy.deepcopy(rng.choice(ODD_VALUES))
    return value


def _changed_text(text, rng):
    """An annotation may hold JSON, a patch a path, and the table of kinds a formula."""
    if text.startswith(("[{", '{"')):
        try:
            return json.dumps(changed_object(json.loads(text), rng))
        except ValueError:
            pass
    at = rng.randrange(len(text) + 1)
    piece = rng.choice(["", "/", "/-", "/0", "/-9", ".", ".x", "(", "*9", "not ", "'", "[0]", "~1"])
    return text[:at] + piece + text[rng.choice((at, at + 1, len(text))) :]


def changed_bytes(data, rng):
    for _ in range(rng.choice((1, 1, 2, 4))):
        start = rng.randrange(len(data) + 1)
        end = min(len(data), start + rng.choice((0, 0, 1, 8, 200, len(data))))
        elsewhere = rng.randrange(len(data) + 1)
        piece = rng.choice([b"", rng.choice(ODD_BYTES), data[elsewhere : elsewhere + 40]])
        data = data[:start] + piece + data[end:]
    return data
