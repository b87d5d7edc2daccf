"""A Celery worker, and the scheduler that it runs while it is the elected one."""
