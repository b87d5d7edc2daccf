"""The Celery tasks of a wave."""
