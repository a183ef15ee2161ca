"""The checks of `anpr doctor`. Each warning or fault includes a remedy."""

import hashlib
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import timedelta
from enum import StrEnum
from functools import partial
from typing import NamedTuple
from uuid import uuid4

from django.conf import settings
from django.db import connection
from django.template.defaultfilters import filesizeformat

from anpr_site.maintenance import backup, first_run, gauges, inventory
from recognition import registry
from recognition.catalog import selection
from recognition.catalog.methods import DETECTOR_ROLE, READER_ROLE
from recognition.engine.devices import AUTO_DEVICE, CPU_DEVICE, CUDA_REQUIREMENTS, get_requested_device
from recognition.engine.model_directory import EngineError
from recognition.infrastructure import disk
from recognition.infrastructure.broker import Queue, ping_redis, prepare_broker, prune_broker
from recognition.infrastructure.storage import CACHE_DIRECTORY, get_storage_name, site_storage
from recognition.models import Feed, Job, ModelVersion, Photo, SiteSettings, Video, Worker
from recognition.models.version import get_models_directory
from recognition.web.region_settings import find_region_problems
from recognition.webhooks.models import Receiver

LOW_DISK_SPACE_BYTES = 5 * 2**30
MAX_QUEUE_DELAY = timedelta(minutes=5)
MAX_BACKUP_AGE_DAYS = 7
MAX_LISTED_PHOTO_IDS = 5


class Severity(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAULT = "fault"


class CheckResult(NamedTuple):
    check: str
    level: Severity
    text: str


CheckMessages = Iterator[tuple[Severity, str]]


def _check_database(deep: bool) -> CheckMessages:
    connection.ensure_connection()
    if deep and connection.vendor == "sqlite":
        with connection.cursor() as cursor:
            if (integrity_result := cursor.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
                yield Severity.FAULT, f"It is damaged: {integrity_result}. Restore a backup."
                return
    yield Severity.OK, f"{connection.display_name} {'.'.join(map(str, connection.get_database_version()))} answers."


def _check_setup() -> CheckMessages:
    first_run.prepare_site()
    if first_run.has_administrator():
        yield Severity.OK, "The tables are up to date, and there is an administrator."
    else:
        yield Severity.WARNING, "There is no administrator. `anpr serve` prints a link that makes one."


def _check_broker() -> CheckMessages:
    if settings.REDIS_URL:
        ping_redis()
    else:
        prepare_broker()
        prune_broker()  # fails unless the file is writable
    yield Severity.OK, f"{'Redis' if settings.REDIS_URL else 'The embedded broker'} answers."


def _check_workers() -> CheckMessages:
    devices, backlog = (
        Counter(Worker.objects.filter_alive().values_list("device", flat=True)),
        gauges.get_queue_backlog(),
    )
    if not devices:
        queued_count = sum(count for count, _age in backlog.values())
        level = Severity.FAULT if queued_count else Severity.WARNING
        yield level, f"None is running. Jobs waiting: {queued_count:,}. Start `anpr serve` or `anpr worker`."
        return
    yield Severity.OK, ", ".join(f"{count} reading on {device.upper()}" for device, count in devices.items()) + "."
    count, age = backlog.get(Queue.RECOGNITION, (0, timedelta()))
    if age > MAX_QUEUE_DELAY:
        yield (
            Severity.FAULT,
            f"Gate photos waiting: {count:,}, for up to {age // timedelta(minutes=1)} minutes. Add workers.",
        )


def _check_disk() -> CheckMessages:
    with tempfile.TemporaryFile(dir=settings.DATA_DIR, buffering=0) as file:
        file.write(b"doctor")
    usage = disk.get_fullest_disk_usage()
    level = (
        Severity.FAULT
        if usage.free < disk.MIN_FREE_BYTES_AFTER_UPLOAD
        else Severity.WARNING
        if usage.free < LOW_DISK_SPACE_BYTES
        else Severity.OK
    )
    remedy = "" if level == Severity.OK else " Free some, or set limits under Admin, Retention."
    yield (
        level,
        f"{filesizeformat(usage.free)} of {filesizeformat(usage.total)} is free for {usage.directory}.{remedy}",
    )


def _check_storage() -> CheckMessages:
    name = f"{CACHE_DIRECTORY}/doctor-{uuid4().hex}"
    site_storage.save_file(name, b"doctor")
    try:
        site_storage.open(name).close()
    finally:
        site_storage.delete_file(name)
    yield Severity.OK, f"Files can be written, read and deleted in {site_storage}."


def _check_models(deep: bool) -> CheckMessages:
    for version in ModelVersion.objects.filter(is_active=False) if deep else []:
        try:
            registry.verify_model(version)
        except EngineError as error:
            yield Severity.WARNING, f"The spare model {version} cannot be put live. {error}"
    for problem in find_region_problems():
        yield Severity.WARNING, problem
    corrupt_models = registry.find_corrupt_models()
    for version, reason in corrupt_models:
        yield Severity.FAULT, f"The live model {version} cannot be used. {reason} Roll back, or restore it."
    if not corrupt_models:
        site = SiteSettings.get_current()
        engine = selection.load_engine(
            get_models_directory(), 1, **{role: getattr(site, role) for role in (DETECTOR_ROLE, READER_ROLE)}
        )
        yield Severity.OK, f"The live models load: {engine.version}."


def _check_execution_provider() -> CheckMessages:
    device = registry.get_engine().device
    if device != CPU_DEVICE:
        yield Severity.OK, f"This machine reads on {device.upper()}."
    elif get_requested_device() == AUTO_DEVICE:
        cause = "It has an NVIDIA driver, but CUDA failed or was slower: see the log."
        yield (
            Severity.WARNING,
            f"This machine reads on CPU. {cause} A GPU needs {CUDA_REQUIREMENTS}.",
        )
    else:
        yield Severity.OK, f"This machine reads on CPU. Reading on a GPU needs {CUDA_REQUIREMENTS}."
    if device == "cuda" and Worker.objects.filter_alive().filter(device="cpu").exists():
        yield Severity.WARNING, "Some workers read on the CPU. If they have a GPU, their log says why it is not used."


def _has_checksum_mismatch(name: str) -> bool:
    try:
        with site_storage.open(name) as file:
            return hashlib.sha256(file.read()).hexdigest() != inventory.extract_photo_hash(name)
    except FileNotFoundError:  # deleted since it was listed
        return False


def _check_files(deep: bool) -> CheckMessages:
    size, orphans = inventory.scan_non_photo_files()
    counts, first_ids = Counter(orphans=len(orphans)), {"missing": list[int](), "altered": list[int]()}
    for shard in inventory.iterate_shards():
        size += sum(stored_file.size for stored_file in shard.files)
        counts.update(photos=sum(map(len, shard.rows.values())), orphans=len(shard.orphan_files))
        altered = [row for rows in shard.rows.values() if deep and _has_checksum_mismatch(rows[0].file) for row in rows]
        for fault, rows in {"missing": shard.rows_without_file, "altered": altered}.items():
            counts[fault] += len(rows)
            first_ids[fault] = sorted([*first_ids[fault], *(row.pk for row in rows)])[:MAX_LISTED_PHOTO_IDS]
    for fault, ids in first_ids.items():
        if ids:
            listed_ids = ", ".join(map(str, ids))
            yield (
                Severity.FAULT,
                f"Photos whose file is {fault}: {counts[fault]:,}, such as number {listed_ids}. "
                "Copy them from a backup.",
            )
    if not any(first_ids.values()):
        yield Severity.OK, f"Every photo has its file. Photos: {counts['photos']:,}. All files: {filesizeformat(size)}."
    if counts["orphans"]:
        yield Severity.WARNING, f"Files that no row owns: {counts['orphans']:,}. Retention deletes them once it is on."
    queued_videos = Video.objects.filter(job__state=Job.State.QUEUED)
    for video in queued_videos.all():
        if not site_storage.exists(get_storage_name(video.path)) and queued_videos.filter(pk=video.pk).exists():
            yield Severity.FAULT, f"Video {video.pk} waits to be read, but its file is missing. Send it again."
    if failed_count := Photo.objects.filter(status=Photo.Status.FAILED).count():
        yield (
            Severity.WARNING,
            f"Photos that could not be read: {failed_count:,}. Their pages say why, and offer another try.",
        )


def _check_integrations() -> CheckMessages:
    for camera, state, _seen_at in Feed.objects.list_failures():
        yield Severity.WARNING, f"The camera {camera!r} is {state.lower()}. See Cameras."
    for receiver in Receiver.objects.filter(is_active=True).exclude(failing_since=None):
        yield Severity.WARNING, f"The receiver {receiver.name!r} takes no events. See Admin, Delivery log."


def _check_backup_age() -> CheckMessages:
    if (backup_time := backup.get_last_backup_time()) is None:
        yield Severity.WARNING, "None has been made from this data folder. Run `anpr backup FILE`."
    else:
        days = (time.time() - backup_time) / (24 * 3600)
        yield Severity.WARNING if days > MAX_BACKUP_AGE_DAYS else Severity.OK, f"The last was made {days:.1f} days ago."


def _run_check(name: str, check: Callable[[], CheckMessages], remedy: str = "") -> Iterator[CheckResult]:
    try:
        for level, text in check():
            yield CheckResult(name, level, text)
    except Exception as error:  # any exception is reported as that check's fault
        yield CheckResult(name, Severity.FAULT, f"{' '.join(str(error).split()) or repr(error)} {remedy}".strip())


def run_checks(deep: bool) -> Iterator[CheckResult]:
    """Yields each check's results. `deep` also verifies all photo and model checksums and SQLite's integrity."""
    database = list(_run_check("database", partial(_check_database, deep), "Check DATABASE_URL and its server."))
    yield from database
    has_database = database[0].level == Severity.OK
    if has_database:
        yield from _run_check("set-up", _check_setup)
    yield from _run_check("broker", _check_broker, "Check REDIS_URL and its server." if settings.REDIS_URL else "")
    yield from _run_check("disk", _check_disk)
    yield from _run_check("storage", _check_storage)
    if has_database:
        yield from _run_check("models", partial(_check_models, deep))
        yield from _run_check("provider", _check_execution_provider)
        yield from _run_check("workers", _check_workers)
        yield from _run_check("files", partial(_check_files, deep))
        yield from _run_check("links", _check_integrations)
    yield from _run_check("backup", _check_backup_age)
