"""A Celery worker, with the thread that takes events in and opens waves."""
