from importlib.resources import files
from pathlib import Path

import pytest

from moorage.store.connection import _source

STORE = Path(str(files("moorage.store")))
SCRIPTS = sorted(str(path.relative_to(STORE).with_suffix("")) for path in STORE.rglob("*.lua"))


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_script_compiles_with_its_libraries(new_stack, script):
    """Lua allows 200 names at the top of a script, and 60 outer names in a function."""
    assert new_stack().store.redis.script_load(_source(script))
