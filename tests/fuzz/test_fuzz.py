import pytest

from tests.fuzz.fuzzing import attempt
from tests.fuzz.readers import READERS


@pytest.mark.parametrize("reader", READERS)
def test_changed_input_is_read_or_refused(reader, tmp_path):
    for seed in range(40):
        attempt(reader, seed, tmp_path)


def test_a_reader_that_crashes_is_caught(monkeypatch, tmp_path):
    monkeypatch.setitem(READERS, "careless", (lambda path: 1 / len(path.suffix[5:]), [{"a": 1}]))
    with pytest.raises(ZeroDivisionError):
        attempt("careless", 0, tmp_path)
