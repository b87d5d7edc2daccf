import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from moorage.api.errors import InvalidInput
from moorage.api.selectors import LabelSelector, Requirement, Taint, Toleration, untolerated

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=300)

OPERATORS = ["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
words = st.sampled_from(["a", "b", "", "1"])
junk = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | words,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(words, inner, max_size=2),
    max_leaves=3,
)


def requirement(operator, *values):
    return Requirement.parse({"key": "k", "operator": operator, "values": list(values)})


@pytest.mark.parametrize(
    ("rule", "accepted"),
    [
        (("In", "4", "x"), ["4", "x"]),
        (("NotIn", "4", "x"), [None, "", "10", "-5"]),
        (("Exists",), ["", "4", "10", "-5", "x"]),
        (("DoesNotExist",), [None]),
        (("Gt", "4"), ["10"]),
        (("Lt", "4"), ["-5"]),
        (("Gt", "4.5"), []),
    ],
)
def test_each_operator_accepts_the_values_that_kubernetes_does(rule, accepted):
    values = [None, "", "4", "10", "-5", "x"]
    assert list(filter(requirement(*rule).accepts, values)) == accepted


@pytest.mark.parametrize("rule", [("In",), ("NotIn",), ("Exists", "a"), ("Gt",), ("Lt", "1", "2")])
def test_values_must_suit_the_operator(rule):
    with pytest.raises(InvalidInput, match=f"values: {rule[0]} "):
        requirement(*rule)


def test_a_label_selector_needs_all_its_parts_and_an_empty_one_matches_everything():
    selector = LabelSelector.parse(
        {"matchLabels": {"a": "1"}, "matchExpressions": [{"key": "b", "operator": "Exists"}]}
    )
    assert selector.matches({"a": "1", "b": "", "c": "3"})
    assert not selector.matches({"a": "1"})
    assert not selector.matches({"a": "2", "b": ""})
    assert LabelSelector.parse({}).matches({})


def test_a_label_selector_cannot_compare_numbers():
    with pytest.raises(InvalidInput, match=r"matchExpressions\[0\].operator: .* not 'Gt'"):
        LabelSelector.parse({"matchExpressions": [requirement("Gt", "1").to_dict()]})


@seeded
@given(st.dictionaries(words, words), st.dictionaries(words, words))
def test_match_labels_is_short_for_in_and_not_in_is_its_opposite(wanted, labels):
    def spelled_out(operator, key):
        rule = {"key": key, "operator": operator, "values": [wanted[key]]}
        return LabelSelector.parse({"matchExpressions": [rule]}).matches(labels)

    matches = LabelSelector.parse({"matchLabels": wanted}).matches(labels)
    assert matches == all(spelled_out("In", key) for key in wanted)
    assert matches != any(spelled_out("NotIn", key) for key in wanted)


rules = st.fixed_dictionaries(
    {"key": words | junk, "operator": st.sampled_from(OPERATORS) | junk},
    optional={"values": st.lists(words, max_size=2) | junk},
)
selectors = st.fixed_dictionaries(
    {},
    optional={
        "matchLabels": st.dictionaries(words, words) | junk,
        "matchExpressions": st.lists(rules, max_size=2) | junk,
    },
)


@seeded
@given(selectors, st.dictionaries(words, words))
def test_any_selector_is_refused_by_field_or_means_the_same_after_a_round_trip(data, labels):
    try:
        outcome = LabelSelector.parse(data)
    except InvalidInput as error:
        outcome = str(error)
    if isinstance(outcome, str):
        assert outcome.startswith(("object: matchLabels", "object: matchExpressions"))
    else:
        assert LabelSelector.parse(outcome.to_dict()).matches(labels) == outcome.matches(labels)


@seeded
@given(st.text("0123456789+-_ .e", max_size=25), st.integers(-99, 99))
def test_a_label_is_greater_or_less_than_a_bound_only_if_it_is_a_plain_integer(value, bound):
    greater, less = (requirement(op, str(bound)).accepts(value) for op in ("Gt", "Lt"))
    digits = value[1:] if value.startswith(("+", "-")) else value
    if digits.isdigit() and len(digits) < 20:
        assert (greater, less) == (int(value) > bound, int(value) < bound)
    else:
        assert (greater, less) == (False, False)


@pytest.mark.parametrize(
    ("toleration", "tolerates"),
    [
        ({"key": "team", "value": "a"}, True),
        ({"key": "team", "value": "a", "operator": ""}, True),
        ({"key": "team", "operator": "Exists", "effect": "NoSchedule"}, True),
        ({"operator": "Exists"}, True),
        ({"key": "team"}, False),
        ({"key": "other", "operator": "Exists"}, False),
        ({"operator": "Exists", "effect": "NoExecute"}, False),
    ],
)
def test_a_toleration_must_match_key_value_and_effect(toleration, tolerates):
    taint = Taint(key="team", value="a", effect="NoSchedule")
    assert Toleration.parse(toleration).tolerates(taint) is tolerates


def test_a_taint_that_is_only_a_preference_keeps_nothing_away():
    taints = [Taint(key="soft", effect="PreferNoSchedule"), Taint(key="hard", effect="NoExecute")]
    assert str(untolerated(taints, [])) == "hard:NoExecute"
    assert untolerated(taints, [Toleration(key="hard")]) is None
