"""One Celery worker, as the supervisor runs it: `python -m anpr_site.workers.worker_process LANE THREADS`."""

import logging
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import NoReturn

from anpr_site.workers.startup import suspend_garbage_collection

PERIODIC_TASK_INTERVAL_SECONDS = 3
SHUTDOWN_TIMEOUT_SECONDS = 5  # for the current job; afterwards its lease expires and another worker claims it
BACKGROUND_NICENESS = 5  # a gate worker gets 75% of a shared core
BACKGROUND_POLL_SECONDS = 0.3

logger = logging.getLogger(__name__)


def _stop_with_supervisor() -> NoReturn:
    os.read(sys.stdin.fileno(), 1)
    signal.raise_signal(signal.SIGTERM)
    time.sleep(SHUTDOWN_TIMEOUT_SECONDS)
    os._exit(1)


def _run_periodic_tasks(lane: str, send_heartbeat: Callable[[], None]) -> NoReturn:
    from django.db import close_old_connections

    from recognition import jobs
    from recognition.infrastructure.broker import prune_broker

    while True:
        try:
            close_old_connections()
            send_heartbeat()
            jobs.recover_stalled_jobs(lane)
            prune_broker()
            for periodic_task in jobs.PERIODIC_TASKS[lane]:
                periodic_task()
        except Exception as error:  # database or broker outage; retried in the next iteration
            logger.warning("Waiting for the database or the broker: %s", error)
        time.sleep(PERIODIC_TASK_INTERVAL_SECONDS)


def main(lane: str, threads: int) -> None:
    threading.Thread(target=_stop_with_supervisor, daemon=True).start()
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "anpr_site.settings")
    os.environ["CELERY_SKIP_CHECKS"] = "1"  # `anpr serve` runs them
    with suspend_garbage_collection():
        import django

        django.setup()
        from kombu.transport import sqlalchemy

        from recognition import jobs, registry, tasks
        from recognition.cameras import process
        from recognition.catalog.methods import has_torch
        from recognition.engine.runtime import MAX_THREADS
        from recognition.infrastructure.broker import QUEUES_BY_LANE, Queue
        from recognition.infrastructure.celery_app import app

        jobs.load_job_handlers()
    name = f"{socket.gethostname()}:{os.getpid()}"
    if lane == "cameras":
        process.run_camera_process(name)
        return
    tasks.read_photo_task.threads = min(threads, MAX_THREADS)
    tasks.read_photo_task.worker = tasks.run_job_task.worker = name
    if lane == "gate":
        engine = registry.get_engine(tasks.read_photo_task.threads)
        send_heartbeat = partial(jobs.record_heartbeat, name, engine.device)
    else:  # not counted as a gate worker, and loads models on demand
        can_train = lane == "training" and has_torch()
        send_heartbeat = (
            partial(jobs.record_heartbeat, name, "", can_train=True) if can_train else partial(jobs.renew_leases, name)
        )
        sqlalchemy.Transport.polling_interval = BACKGROUND_POLL_SECONDS
        if os.name == "posix":
            os.nice(BACKGROUND_NICENESS)
    threading.Thread(target=_run_periodic_tasks, args=(lane, send_heartbeat), daemon=True).start()
    app.select_queues([queue.value for queue in QUEUES_BY_LANE[lane] if queue != Queue.TRAINING or has_torch()])
    # The solo pool does not fork. CUDA is not fork-safe, and Windows has no fork.
    app.Worker(hostname=name, quiet=True, without_mingle=True, without_gossip=True, pool="solo", concurrency=1).start()
    jobs.unregister_worker(name)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
