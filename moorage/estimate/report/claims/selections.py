"""The claims that a member's workloads can name, and the devices that each request selects."""

from collections.abc import Iterator
from typing import NamedTuple

from moorage.api.member.devices import (
    DeviceClaim,
    DeviceClass,
    Option,
    ResourceClaim,
    ResourceClaimTemplate,
)
from moorage.estimate.pods.claims import DEVICES, IMPLICIT_RESOURCE
from moorage.estimate.report.claims.allocator import Constraint, Requests, Way
from moorage.estimate.report.claims.findings import ALL, digest
from moorage.estimate.report.claims.objects import Objects

MOST_CLAIMS = 256
"""Distinct ones in a member, since each may add a resource to every node."""


class Selection(NamedTuple):
    expressions: tuple[str, ...]
    """Those of its class, and then its own."""
    option: Option


def name_of(claim: DeviceClaim) -> str:
    """Claims that ask for the same have one name."""
    return digest(claim.model_dump(mode="json"))


def claims(objects: Objects) -> dict[str, DeviceClaim]:
    found = [t.spec.spec.devices for t in objects.under(ResourceClaimTemplate, ALL)]
    found += [claim.spec.devices for claim in objects.under(ResourceClaim, ALL)]
    return dict(list({name_of(claim): claim for claim in found}.items())[:MOST_CLAIMS])


def selections(objects: Objects) -> dict[str, Selection]:
    """A class always has one, which bounds what is held of it."""
    classes = {known.metadata.name: known.spec for known in objects.under(DeviceClass, ALL)}
    options = [Option(device_class_name=name) for name in classes]
    options += [option for claim in objects.value(claims).values() for option in options_of(claim)]
    return {
        selection_of(option): Selection(
            tuple(s.cel.expression for s in (*known.selectors, *option.selectors)), option
        )
        for option in options
        if (known := classes.get(option.device_class_name))
    }


def extended_resources(objects: Objects) -> dict[str, str]:
    """The class that serves each. Of several it is the newest, and of those the first."""
    classes = objects.under(DeviceClass, ALL)
    newest = sorted(classes, key=lambda known: known.metadata.creation_timestamp, reverse=True)
    named = {known.spec.extended_resource_name: known.metadata.name for known in newest[::-1]}
    implicit = {IMPLICIT_RESOURCE + known.metadata.name: known.metadata.name for known in classes}
    return implicit | {resource: name for resource, name in named.items() if resource}


def compared_attributes(objects: Objects) -> set[str]:
    constraints = (c for claim in objects.value(claims).values() for c in claim.constraints)
    return {each.match_attribute or each.distinct_attribute for each in constraints}


def requests_of(claim: DeviceClaim) -> Requests:
    def way(request: str, option: Option) -> Way:
        names = {request, f"{request}/{option.name}"}
        constraints = tuple(
            Constraint(number, c.match_attribute or c.distinct_attribute, not c.match_attribute)
            for number, c in enumerate(claim.constraints)
            if not c.requests or names.intersection(c.requests)
        )
        return Way(selection_of(option), wanted_by(option), constraints, option.admin_access)

    return tuple(tuple(way(r.name, option) for option in r.options) for r in claim.requests)


def options_of(claim: DeviceClaim) -> Iterator[Option]:
    return (option for request in claim.requests for option in request.options)


def selection_of(option: Option) -> str:
    own = option.model_dump(include={"selectors", "tolerations", "capacity"}, exclude_defaults=True)
    return DEVICES + option.device_class_name + (f"#{digest(own)}" if own else "")


def wanted_by(option: Option) -> int | None:
    return None if option.allocation_mode == "All" else option.count or 1
