"""What no input may exceed."""

from moorage.api.errors import InvalidInput

MIB = 2**20

MAX_MANIFEST_FILE = 256 * MIB
MAX_MEMBER_FILE = 8192 * MIB
MAX_OBJECT = 16 * MIB
MAX_ALIAS_GROWTH = 50
"""How many times its own size a YAML file may grow through aliases, beyond `MAX_OBJECT`."""

TOO_LARGE = f"one object is larger than the limit of {MAX_OBJECT // MIB} MiB"
TOO_DEEP = "nested deeper than the limit of 250 levels"


def error_at(line: int, problem: str) -> InvalidInput:
    return InvalidInput(f"line {line}: {problem}")
