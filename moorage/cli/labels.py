"""Label selectors as kubectl's `-l` takes them."""

import re

from moorage.api.errors import InvalidInput
from moorage.api.selectors import LabelRequirement, LabelSelector

_KEY = r"(?P<key>[\w./-]+)"
_TERM = re.compile(r"(?:[^,()]|\([^()]*\))+")
_FORMS = {
    "Exists": re.compile(_KEY),
    "DoesNotExist": re.compile(rf"!\s*{_KEY}"),
    "In": re.compile(rf"{_KEY}(?:\s*==?\s*(?P<one>[\w.-]*)|\s+in\s*\((?P<many>[\w.,\s-]*)\))"),
    "NotIn": re.compile(rf"{_KEY}(?:\s*!=\s*(?P<one>[\w.-]*)|\s+notin\s*\((?P<many>[\w.,\s-]*)\))"),
}


def parse_selector(text: str) -> LabelSelector:
    terms = _TERM.findall(text)
    if ",".join(terms) != text:
        raise _refusal(text)
    return LabelSelector(match_expressions=[_requirement(term.strip()) for term in terms])


def _requirement(term: str) -> LabelRequirement:
    for operator, form in _FORMS.items():
        if match := form.fullmatch(term):
            listed = [text for name, text in match.groupdict().items() if name != "key"]
            values = [v.strip() for text in listed if text is not None for v in text.split(",")]
            return LabelRequirement.parse(
                {"key": match["key"], "operator": operator, "values": values}
            )
    raise _refusal(term)


def _refusal(text: str) -> InvalidInput:
    return InvalidInput(
        f"-l: {text!r} is not a label selector; write it like 'app=web,tier in (gold,silver),!test'"
    )
