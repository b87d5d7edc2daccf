"""The settings that bear on decisions, in the terms of the code that decides."""

from moorage.config.settings import Settings
from moorage.place.decision import Rules


def rules_of(settings: Settings) -> Rules:
    return Rules(
        scheduler_names=settings.scheduler_names,
        strict=settings.strict,
        partial=settings.partial,
        keep_empty_targets=settings.empty_workload_propagation,
        fair_share=settings.fair_share,
    )
