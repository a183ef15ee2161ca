"""The Celery tasks. Each receives a job id."""

from typing import Any

from celery import Task
from django.db import close_old_connections

from recognition import jobs, registry
from recognition.infrastructure.celery_app import app
from recognition.photos.processing import run_job
from recognition.webhooks import serializers  # noqa: F401  # so that the first barrier event does not wait for it


class ReadPhotoTask(Task):  # type: ignore[type-arg]
    name = "read_photo"
    # The worker process sets these before it takes messages.
    threads: int
    worker: str

    def run(self, *args: Any, **kwargs: Any) -> None:
        close_old_connections()
        run_job(args[0], registry.get_engine(self.threads), self.worker)


class RunJobTask(Task):  # type: ignore[type-arg]
    name = "run_job"
    worker: str

    def run(self, *args: Any, **kwargs: Any) -> None:
        close_old_connections()
        jobs.execute_job(args[0], self.worker)


read_photo_task, run_job_task = ReadPhotoTask(), RunJobTask()
app.register_task(read_photo_task)
app.register_task(run_job_task)
