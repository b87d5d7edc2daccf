"""The Celery tasks of a wave. `celery -A moorage.tasks` finds `app` here."""

from moorage.tasks.celery_app import app
from moorage.tasks.steps import aggregate, estimate, open_wave

__all__ = ["aggregate", "app", "estimate", "open_wave"]
