"""The queues and the broker: Redis if REDIS_URL is set, otherwise a SQLite file in the data directory.

Celery, Kombu and the Redis client are imported on demand, because they would double each command's start-up time.
"""

import sqlite3
from contextlib import closing, suppress
from enum import StrEnum

from django.conf import settings

BROKER_FILE = settings.DATA_DIR / "broker.sqlite3"
BROKER_TIMEOUT_SECONDS = 1  # the longest that an upload blocks on an unavailable broker


class Queue(StrEnum):
    RECOGNITION = "recognition"  # gate photos, on dedicated workers
    TRAINING_PHOTOS = "training_photos"
    DATASETS = "datasets"
    TRAINING = "training"  # consumed only where torch is installed
    LIGHT_TRAINING = "light_training"


# Each lane consumes its queues round-robin, so an export is not blocked by an import's photos.
QUEUES_BY_LANE = {
    "gate": [Queue.RECOGNITION],
    "background": [Queue.DATASETS, Queue.TRAINING_PHOTOS],
    "training": [Queue.LIGHT_TRAINING, Queue.TRAINING],
}


def prepare_broker() -> None:
    """Creates the embedded broker's tables and queues if necessary, before workers can race to create them."""
    if settings.REDIS_URL:
        return
    with closing(sqlite3.connect(BROKER_FILE)) as broker:
        broker.execute("PRAGMA journal_mode=WAL")
        with suppress(sqlite3.OperationalError):  # the table does not exist yet
            if {name for (name,) in broker.execute("SELECT name FROM kombu_queue")} >= set(Queue):
                return
    from recognition.infrastructure.celery_app import app

    with app.connection_for_write() as connection:
        for queue in Queue:
            app.amqp.queues[queue.value](connection.default_channel).declare()


def ping_redis() -> None:
    """Raises redis.RedisError if the server at REDIS_URL does not respond."""
    import redis

    with redis.Redis.from_url(settings.REDIS_URL, socket_timeout=BROKER_TIMEOUT_SECONDS) as server:
        server.ping()


def is_broker_up() -> bool:
    if not settings.REDIS_URL:
        return True
    import redis

    try:
        ping_redis()
    except redis.RedisError:
        return False
    return True


def prune_broker() -> None:
    """Deletes delivered messages, which the embedded broker only marks as invisible."""
    if not settings.REDIS_URL:
        with closing(sqlite3.connect(BROKER_FILE)) as broker, broker:
            broker.execute("DELETE FROM kombu_message WHERE NOT visible")
