"""What Celery's workers need: tasks and their results as files in a shared folder."""
