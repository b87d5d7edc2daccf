import math
from decimal import Decimal, localcontext

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from moorage.api.quantity import (
    MAX_AMOUNT,
    amount,
    format_amount,
    is_extended,
    is_hugepages,
    parse_quantity,
)

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=400)


@pytest.mark.parametrize(
    ("resource", "text", "expected"),
    [
        ("cpu", "2", 2000),
        ("cpu", "0.1", 100),
        ("cpu", ".5", 500),
        ("cpu", "+1.", 1000),
        ("cpu", "250m", 250),
        ("cpu", "1500u", 2),
        ("cpu", "1n", 1),
        ("cpu", "-0", 0),
        ("limits.cpu", "1k", 1_000_000),
        ("memory", "512M", 512_000_000),
        ("memory", "1.5Gi", 3 * 2**29),
        ("memory", "0.1Gi", 107_374_183),
        ("memory", "100m", 1),
        ("memory", "129e6", 129_000_000),
        ("memory", "1E3", 1000),
        ("memory", "1E", 10**18),
        ("memory", "9007199254740993", 2**53 + 1),
        ("memory", "8Ei", MAX_AMOUNT),
        ("nvidia.com/gpu", "4", 4),
    ],
)
def test_a_quantity_is_an_exact_integer_rounded_up(resource, text, expected):
    assert amount(resource, text) == expected


@pytest.mark.parametrize(
    "text",
    [
        *("", "m", "NaN", "inf", "1_000", "1,5", "0x10", "1K", "1gi", "1GB", "1 Gi", "1e", "1e3Ki"),
        *("1e1.5", "1e999999999", "9" * 5000, "\N{ARABIC-INDIC DIGIT ONE}", "1\n2", "--1", "True"),
    ],
    ids=lambda text: ascii(text[:12]),
)
def test_what_is_not_a_quantity_is_refused_in_a_short_message(text):
    with pytest.raises(ValueError, match=r"^.{2,64} is not a quantity; write it like"):
        parse_quantity(text)


@pytest.mark.parametrize(("text", "problem"), [("-1m", "negative"), ("9Ei", "more than 8Ei")])
def test_a_quantity_out_of_range_is_refused(text, problem):
    with pytest.raises(ValueError, match=problem):
        parse_quantity(text)


@seeded
@given(st.text("0123456789.+-eEimkKMGn ", max_size=8) | st.text(max_size=8))
def test_any_text_is_either_an_amount_in_range_or_a_clear_refusal(text):
    try:
        outcome = amount("cpu", text)
    except ValueError as error:
        outcome = str(error)
    if isinstance(outcome, str):
        assert outcome.startswith(f"{text!r} is ")
    else:
        assert 0 <= outcome <= MAX_AMOUNT


@seeded
@given(
    st.decimals(0, 10**6, places=4),
    st.sampled_from(
        [("n", "1e-9"), ("m", "1e-3"), ("", 1), ("G", "1e9"), ("Ti", 2**40), ("e-2", "0.01")]
    ),
)
def test_amounts_agree_with_decimal_arithmetic(number, unit):
    suffix, factor = unit
    with localcontext(prec=60):
        exact = number * Decimal(factor)
        assert amount("memory", f"{number:f}{suffix}") == math.ceil(exact)
        assert amount("cpu", f"{number:f}{suffix}") == min(math.ceil(exact * 1000), MAX_AMOUNT)


@seeded
@given(
    st.sampled_from(["cpu", "requests.memory", "hugepages-2Mi", "pods"]),
    st.integers(0, MAX_AMOUNT),
    st.sampled_from([1, 1000, 1024, 10**9, 2**30]),
)
def test_a_formatted_amount_parses_back_to_itself(resource, value, unit):
    value -= value % unit
    assert amount(resource, format_amount(resource, value)) == value


def test_amounts_are_formatted_as_people_write_them():
    written = {"cpu": "1500m", "limits.cpu": "2", "memory": "3Gi", "storage": "5G", "pods": "1024"}
    assert {r: format_amount(r, amount(r, text)) for r, text in written.items()} == written


def test_hugepages_and_extended_resources_are_told_apart_by_name():
    names = ["cpu", "hugepages-1Gi", "nvidia.com/gpu", "kubernetes.io/batch", "a.kubernetes.io/b"]
    assert list(filter(is_hugepages, names)) == ["hugepages-1Gi"]
    assert list(filter(is_extended, names)) == ["nvidia.com/gpu"]
