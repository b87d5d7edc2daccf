import json
import random
import subprocess

import pytest
import yaml

from moorage.api.errors import InvalidInput
from moorage.cli.reading.files import read_objects
from moorage.cli.reading.limits import MAX_MANIFEST_FILE, MAX_OBJECT
from moorage.cli.reading.manifests import read_manifests
from tests.support.cases import CASES
from tests.support.cli import COMMAND


def node(name):
    return {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": {"é": "東"}}}


A, B = node("a"), node("b")
LIST = {"apiVersion": "v1", "items": [A, B], "kind": "List", "metadata": {}}
BARE = [{"metadata": A["metadata"]}, {"metadata": B["metadata"]}]
EVENTS = [
    {"type": "ADDED", "object": A},
    {"type": "BOOKMARK", "object": {"kind": "Node"}},
    {"type": "MODIFIED", "object": B},
]


def to_json(value, indent=4):
    return json.dumps(value, indent=indent, ensure_ascii=False) + "\n"


def to_yaml(*documents):
    return yaml.safe_dump_all(documents, allow_unicode=True)


@pytest.fixture
def read(tmp_path):
    def read(content, name="in.yaml"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return [found.document for found in read_objects(path, MAX_MANIFEST_FILE)]

    return read


FORMS = {
    "list.json": to_json(LIST),
    "list.yaml": to_yaml(LIST),
    "json-inside.yaml": to_json(LIST),
    "documents.YML": to_yaml(A, B),
    "helm.yaml": f"---\n# Source: a.yaml\n---\n{to_yaml(A)}---\n\n---\n# b\n{to_yaml(B)}...\n",
    "typed.json": to_json({"kind": "NodeList", "apiVersion": "v1", "items": BARE}),
    "typed-kind-last.json": to_json({"items": BARE, "apiVersion": "v1", "kind": "NodeList"}),
    "typed.yaml": to_yaml({"kind": "NodeList", "apiVersion": "v1", "items": BARE}),
    "nested.json": to_json({"kind": "List", "items": [LIST]}),
    "empty-list-first.yaml": to_yaml({"kind": "List", "items": None}, A, B),
    "array.json": to_json([A, B]),
    "concatenated.JSON": to_json(A) + to_json(B),
    "lines.jsonl": to_json(A, None) + to_json(B, None),
    "events.json": "".join(map(to_json, EVENTS)),
    "events.yaml": to_yaml(*EVENTS),
    "json-without-suffix": to_json(A, None) + to_json(B, None),
    "yaml-without-suffix": to_yaml(A, B),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_reads_the_same_however_it_was_saved(read, name):
    text = FORMS[name]
    assert read(text, name) == [A, B]
    assert read(text.replace("\n", "\r\n").encode("utf-8-sig"), name) == [A, B]
    assert read(text.replace("\n", "\r\n").encode("utf-16"), name) == [A, B]
    assert read(f"\ufeff{text}".encode("utf-16-be"), name) == [A, B]


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("2026-01-02T15:04:05Z", "2026-01-02T15:04:05Z"),
        ("2026-01-02", "2026-01-02"),
        ("12:30", "12:30"),
        ("=", "="),
        ("1.2.3", "1.2.3"),
        ("123e456", "123e456"),
        ("no", False),
        ("On", True),
        ("'no'", "no"),
        ("!!str 5", "5"),
        ("~", None),
        ("010", 8),
        ("0o10", 8),
        ("0x10", 16),
        ("1_000", 1000),
        ("3.0", 3),
        (".5", 0.5),
        ("500m", "500m"),
        (".NaN", ".NaN"),
    ],
)
def test_an_unquoted_yaml_value_reads_as(read, written, value):
    (document,) = read(f"kind: K\nvalue: {written}\n")
    assert document["value"] == value
    assert type(document["value"]) is type(value)


def test_own_fields_win_over_merged_ones_and_earlier_merges_over_later(read):
    text = "kind: K\na: &a {x: 1, z: 1}\nb: &b {x: 2, w: 2}\nc: {z: 3, <<: [*a, *b]}\nd: *a"
    (document,) = read(text)
    assert document["c"] == {"x": 1, "z": 3, "w": 2}
    assert document["d"] == {"x": 1, "z": 1}


def test_an_item_may_use_an_anchor_from_an_earlier_item(read):
    text = "kind: List\nitems:\n- &n {kind: Node, a: 1}\n- {<<: *n, a: 2}\n"
    assert read(text) == [{"kind": "Node", "a": 1}, {"kind": "Node", "a": 2}]


@pytest.mark.parametrize("name", ["a.json", "a.yaml"])
def test_a_key_that_is_given_twice_with_the_same_value_is_read(read, name):
    item = '{"kind": "Node", "a": {"b": [1]}, "a": {"b": [1]}}'
    for text in item, f'{{"kind": "List", "items": [{item}, {item}]}}':
        assert read(text, name)[0] == {"kind": "Node", "a": {"b": [1]}}


NAMED = '{"kind": "Node", "metadata": {"name": "a"},\n'


@pytest.mark.parametrize(
    ("name", "content", "complaint"),
    [
        ("a.json", to_json(LIST)[:-40], "it ends early"),
        ("a.json", to_json(LIST)[:101], "it ends early"),
        ("a.yaml", to_yaml(LIST).partition("kind: List")[0], "was the file cut short"),
        ("a.yaml", "kind: Node\nspec: {a: [1,", "not valid YAML"),
        ("a.json", NAMED + '"spec": {"a": 1,}}', "line 2: not valid JSON"),
        ("a.json", to_json(A) + "oops", "not valid JSON"),
        ("a.json", NAMED + '"spec": [{"b": 1, "b": 2}]}', "line 2: Node a: b: .* twice"),
        ("a.json", NAMED + '"spec": 1, "spec": 2}', "Node a: spec: .* twice"),
        (
            "a.yaml",
            "kind: Node\nmetadata: {name: a}\ns:\n  b: 1\n  b: 2",
            "line 5: Node a: b: .* twice",
        ),
        ("a.yaml", to_yaml(A) + to_yaml(B), "appears twice"),
        ("a.json", NAMED + '"cpu": NaN}', "line 2: not valid JSON"),
        ("a.json", NAMED + '"cpu": 1e999999999}', "line 2: not valid JSON"),
        ("a.json", NAMED + f'"cpu": {"9" * 5000}}}', "line 2: not valid JSON"),
        ("a.json", NAMED.encode() + b'"note": "\xe9"}', "not UTF-8"),
        ("a.yaml", b"kind: \xe9t\xe9", "not UTF-8"),
        ("a.yaml", "kind: Node\nx: !!python/object:os.system {}", "line 2: not valid YAML: .* tag"),
        ("a.yaml", "kind: Node\nx: {{ .Values.x }}", "line 2: .* not rendered"),
        ("a.yaml", "kind: Node\nx: &x [*x]", "nested deeper"),
        ("a.yaml", "kind: Node\nx: {<<: 3}", "line 2: .* for merging"),
        ("a.yaml", "metadata: {name: a}", "object a: kind: missing"),
        ("a.yaml", "NAME  STATUS\na  Ready", "expected a Kubernetes object"),
        ("a.json", '{"type": "ERROR", "object": {"kind": "Status"}}', "watch event: type"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_bad_file_is_refused_by_name_and_line(read, name, content, complaint):
    with pytest.raises(InvalidInput, match=complaint) as refusal:
        read(content, name)
    assert f"{name}: " in str(refusal.value)


@pytest.mark.parametrize("name", ["a.json", "a.yaml"])
def test_nesting_is_allowed_up_to_its_limit(read, name):
    def nested(depth):
        return NAMED + '"x": ' + "[" * (depth - 1) + "1" + "]" * (depth - 1) + "}"

    assert read(nested(100), name)
    with pytest.raises(InvalidInput, match="nested deeper"):
        read(nested(260), name)


def test_a_list_may_be_far_larger_than_one_object_and_lines_are_still_counted(tmp_path):
    items = [{"kind": "Node", "note": "x" * 100_000} for _ in range(3 * MAX_OBJECT // 100_000)]
    path = tmp_path / "big.json"
    path.write_text(to_json({"kind": "List", "items": items}))
    places = [found.where for found in read_objects(path, MAX_MANIFEST_FILE)]
    assert places == [f"{path}: line {4 + 4 * index}" for index in range(len(items))]


def laughs(levels):
    rows = (f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 10)}]\n" for n in range(levels))
    return "a0: &a0 []\n" + "".join(rows)


OVERSIZED = {
    "deep.yaml": (lambda: "x: " + "[" * 1_000_000, " nest"),
    "deep.json": (lambda: '{"x": ' + "[" * 1_000_000, "nested deeper"),
    "laughs.yaml": (lambda: laughs(12), "aliases expanded"),
    "echoes.yaml": (lambda: laughs(5) + "items:\n" + "- {a: *a5}\n" * 100_000, "times its size"),
    "scalar.yaml": (lambda: "x: " + "y" * 2 * MAX_OBJECT, "larger than the limit"),
    "string.json": (lambda: '{"x": "' + "y" * 2 * MAX_OBJECT + '"}', "larger than the limit"),
    "lists.json": (lambda: '{"x": [' + "[]," * MAX_OBJECT + "[]]}", "larger than the limit"),
}


def plan_within_two_gib(path, stdin=None):
    capped = ["sh", "-c", 'ulimit -v 2097152; exec "$@"', "sh", *COMMAND]
    return subprocess.run(
        [*capped, "plan", "-f", path], stdin=stdin, capture_output=True, text=True, timeout=120
    )


@pytest.mark.parametrize("name", OVERSIZED)
def test_input_past_a_limit_is_refused_within_two_gib(tmp_path, name):
    build, complaint = OVERSIZED[name]
    (tmp_path / name).write_text(build())
    done = plan_within_two_gib(tmp_path / name)
    assert (done.returncode, done.stdout) == (2, "")
    assert complaint in done.stderr


@pytest.mark.parametrize("length", [300_000, 303_104, 1_000_001])
def test_long_strings_on_one_line_are_read_whole(read, length):
    large = A | {"spec": {"providerID": "y" * length}}
    assert read(json.dumps([large, B, large]), "in.json") == [large, B, large]


def test_a_file_or_pipe_past_the_size_limit_is_refused(tmp_path):
    path = tmp_path / "huge.json"
    with path.open("wb") as sparse:
        sparse.truncate(16 * MAX_MANIFEST_FILE)
    with path.open("rb") as stdin:
        for done in plan_within_two_gib(path), plan_within_two_gib("-", stdin):
            assert done.returncode == 2
            assert "larger than the limit of 256 MiB" in done.stderr


SPLINTERS = [
    *(bytes([byte]) for byte in b"{}[]:,\"'-&*!|>#%\n\t\0\xff"),
    *(b"null", b"[]", b"{}", b"-1", b"1e999", b"NaN", b"true", b"\n---\n", b"<<: ", b"&a ", b"*a"),
]
ODD_VALUES = [None, [], {}, "", -1, 1.5, True, "x", [None], [[]], {"items": [1]}, 2**70]


def damage_bytes(data, chance):
    at = chance.randrange(len(data))
    return (
        data[:at] + chance.choice([b"", *SPLINTERS]) + data[at + chance.choice([0, 1, 9, 9999]) :]
    )


def damage_values(value, chance):
    if chance.random() < 0.02:
        return chance.choice(ODD_VALUES)
    if isinstance(value, dict):
        return {key: damage_values(child, chance) for key, child in value.items()}
    return [damage_values(child, chance) for child in value] if isinstance(value, list) else value


@pytest.mark.parametrize(("name", "dump"), [("a.json", to_json), ("a.yaml", to_yaml)])
def test_damaged_files_are_read_or_refused_and_never_crash(tmp_path, name, dump):
    chance = random.Random(6)
    samples = [
        list(yaml.load_all(path.read_text(), yaml.CSafeLoader))[:3]
        for path in sorted(CASES.glob("scenarios/*/input.yaml"))
    ]
    path = tmp_path / name
    outcomes = set()
    for items in samples:
        whole = dump({"kind": "List", "items": items}).encode()
        damaged = [damage_bytes(whole, chance) for _ in range(30)]
        events = [{"type": "ADDED", "object": item} for item in items]
        damaged += [to_json(damage_values(events, chance)).encode() for _ in range(20)]
        for data in damaged:
            path.write_bytes(data)
            try:
                read_manifests([path])
                outcomes.add("read")
            except InvalidInput as error:
                outcomes.add("refused" if str(error).startswith(str(path)) else str(error))
    assert outcomes == {"read", "refused"}
