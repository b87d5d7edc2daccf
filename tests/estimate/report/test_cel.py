import time

import pytest

from moorage.api.member.devices import Device
from moorage.estimate.report.claims.cel import SelectorError, selects

DRIVER = "gpu.example.com"
OWN = f'device.attributes["{DRIVER}"]'
MEMORY = f'device.capacity["{DRIVER}"].memory'
DEVICE = Device.parse(
    {
        "name": "g0",
        "attributes": {
            "model": {"string": "A100-SXM"},
            "cores": {"int": 108},
            "linked": {"bool": True},
            "firmware": {"version": "1.10.0"},
            "pci.example.com/root": {"string": "0000"},
        },
        "capacity": {"memory": {"value": "80Gi"}},
    }
)


@pytest.mark.parametrize(
    ("expression", "verdict"),
    [
        (f'device.driver == "{DRIVER}"', True),
        (f"{OWN}.linked && {OWN}.cores > 108", False),
        (f"{OWN}.linked", True),
        (f'{OWN}.model.lowerAscii().matches("^a100.*")', True),
        (f'{OWN}["mo" + "del"].split("-")[1] == "SXM"', True),
        (f'{OWN}.exists(name, name.startsWith("firm"))', True),
        ('device.attributes["pci.example.com"].root == "0000"', True),
        ('"model" in device.attributes["other.example.com"]', False),
        (f"has({OWN}.absent) && {OWN}.absent == 1", False),
        (f"cel.bind(a, {OWN}, cel.bind(n, a.cores, n > 100 && a.linked))", True),
        (f'{MEMORY}.compareTo(quantity("80G")) > 0', True),
        (f'{MEMORY} == quantity("81920Mi")', True),
        (f'{MEMORY}.isLessThan(quantity("80Gi"))', False),
        (f'{OWN}.firmware.isGreaterThan(semver("1.9.0"))', True),
        (f'{OWN}.firmware.isGreaterThan(semver("1.10.0-rc.1"))', True),
        (f"{OWN}.firmware.minor() == 10", True),
        (f"{OWN}.?absent.orValue(7) == 7 && {OWN}[?'cores'].value() == 108", True),
        (f"device.attributes[?'{DRIVER}'].absent.hasValue()", False),
        (f"{OWN}.model.indexOf('SXM') == 5 && {OWN}.model.substring(1, 4) == '100'", True),
        (f"{OWN}.model.find('[0-9]+') == '100' && '[?a].?b'.size() == 7", True),
        (f"{MEMORY}.sub(quantity('79Gi')).add(1).asInteger() == 1073741825", True),
        (f"{OWN}.cores < 107.5", False),
        (f"{OWN}.firmware == semver('v1.010', true)", True),
    ],
)
def test_a_selector_sees_the_device_as_kubernetes_shows_it(expression, verdict):
    assert selects(expression, DRIVER, DEVICE) is verdict


TEN = "[0,1,2,3,4,5,6,7,8,9]"


@pytest.mark.parametrize(
    ("expression", "problem"),
    [
        (f"{OWN}.absent == 1", "absent"),
        (f"{OWN}.cores", "not a boolean"),
        ("device.driver ==", "not CEL"),
        (f"{OWN}.model.unheardOf()", "unheardOf"),
        (f"{TEN}.all(x, " * 9 + "true" + ")" * 9, "costs too much"),
        (
            'cel.bind(s, "0123456789", '
            + "cel.bind(s, s+s+s+s+s+s+s+s, " * 12
            + 's == ""'
            + ")" * 13,
            "costs",
        ),
        ("(" * 3000 + "true" + ")" * 3000, "costs too much"),
        ("true" + " && true" * 2000, "longer than"),
    ],
    ids=range(8),
)
def test_a_selector_that_fails_or_costs_too_much_says_so_quickly(expression, problem):
    started = time.process_time()
    with pytest.raises(SelectorError, match=problem):
        selects(expression, DRIVER, DEVICE)
    assert time.process_time() - started < 5
