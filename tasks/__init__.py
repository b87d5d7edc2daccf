"""The Celery tasks that any worker runs. `celery -A moorage.tasks` finds `app` here."""

from moorage.tasks.celery_app import app
from moorage.tasks.estimating import estimate
from moorage.tasks.validating import validate

__all__ = ["app", "estimate", "validate"]
