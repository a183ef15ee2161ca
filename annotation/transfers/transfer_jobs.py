"""Imports and exports as background jobs, and their temporary files."""

import shutil
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path

from django.core.exceptions import SuspiciousFileOperation
from django.core.files.utils import validate_file_name
from django.db import transaction
from django.db.models import F
from django.http import FileResponse, Http404
from django.utils import timezone
from django.utils._os import safe_join
from django.utils.text import slugify
from django.utils.translation import gettext as _

from annotation.formats.records import DatasetError
from annotation.formats.source import MAX_DATASET_BYTES
from annotation.models import Dataset, Transfer, get_transfers_directory
from annotation.transfers.exporting import export_dataset
from annotation.transfers.importing import ImportOptions, import_dataset
from recognition import jobs
from recognition.accounts import audit
from recognition.accounts.models import User
from recognition.infrastructure import disk, uploads
from recognition.infrastructure.broker import Queue
from recognition.infrastructure.storage import get_storage_name, site_storage
from recognition.models import Job

RETENTION_PERIOD = timedelta(days=7)
CHUNK_BYTES = 2 * 2**20  # below Django's in-memory request limit, and cheap to retry


def prune_transfers() -> None:
    """Deletes expired transfers and orphaned transfer directories."""
    directories = site_storage.list_children(get_transfers_directory())
    expired = Transfer.objects.filter(created_at__lt=timezone.now() - RETENTION_PERIOD)
    for transfer in expired.filter(report__isnull=True).exclude(
        new_dataset_name=""
    ):  # abandoned or cancelled before it ran
        _delete_empty_dataset(transfer)
    expired.delete()
    existing_ids = {str(pk) for pk in Transfer.objects.values_list("pk", flat=True)}
    for directory in directories:
        if directory.name not in existing_ids:
            site_storage.delete_path(directory)


def _require_free_space(size: int) -> None:
    if not disk.has_space_for_upload(size):
        raise DatasetError(disk.INSUFFICIENT_SPACE_MESSAGE)


def receive_chunk(transfer: Transfer, name: str, offset: int, chunk: bytes) -> None:
    """Writes `chunk` at `offset` of the uploaded file `name`. Idempotent. Raises DatasetError."""
    if transfer.received + len(chunk) > MAX_DATASET_BYTES:
        raise DatasetError(_("An upload can hold at most %s GB.") % (MAX_DATASET_BYTES // 2**30))
    try:
        validate_file_name(name, allow_relative_path=True)
        added_bytes = uploads.write_chunk(Path(safe_join(transfer.directory, name)), offset, chunk)
    except uploads.ChunkOffsetError as error:
        raise DatasetError(_("A piece of %s went missing. Start the import again.") % name) from error
    except uploads.UploadSpaceError as error:
        raise DatasetError(str(error)) from error
    except (SuspiciousFileOperation, OSError, ValueError) as error:
        raise DatasetError(_("A file cannot be stored under the name %s.") % name) from error
    Transfer.objects.filter(pk=transfer.pk).update(received=F("received") + added_bytes)


def start_transfer(transfer: Transfer) -> None:
    if transfer.kind == Transfer.Kind.IMPORT and not transfer.job:
        site_storage.move_to_storage(transfer.directory)
    with transaction.atomic():
        transfer.job, transfer.report = jobs.start_job(transfer.kind, Queue.DATASETS), None
        transfer.save()


def create_import(dataset: str, size: int, user: User, **options: object) -> Transfer:
    """Creates an import that expects `size` bytes. Call `start_transfer` after the upload."""
    _require_free_space(2 * size)  # the upload plus the imported photos
    existing_ids, target = (
        set(Dataset.objects.values_list("pk", flat=True)),
        Dataset.objects.get_or_create_by_name(dataset),
    )
    new_name = "" if target.pk in existing_ids else target.name
    return Transfer.objects.create(
        kind=Transfer.Kind.IMPORT, dataset=target, new_dataset_name=new_name, options=options, user=user
    )


@transaction.atomic
def _delete_empty_dataset(transfer: Transfer) -> None:
    """Deletes the dataset that `transfer` created, if it has no photo and no other transfer."""
    dataset = transfer.dataset
    if dataset and transfer.new_dataset_name and not dataset.photos.exists() and dataset.transfers.count() == 1:
        Transfer.objects.filter(pk=transfer.pk).update(dataset=None)
        dataset.delete()


def start_export(dataset: Dataset | None, format: str, user: User) -> Transfer:
    transfer = Transfer(kind=Transfer.Kind.EXPORT, dataset=dataset, options={"format": format}, user=user)
    start_transfer(transfer)
    return transfer


def start_transfer_with_options(transfer: Transfer, mapping: dict[str, str], replace: bool, user: User) -> None:
    """Starts an uploaded import, or runs a transfer again with the choices that its report offered."""
    if not transfer.job or transfer.job.is_finished:
        if transfer.kind == Transfer.Kind.IMPORT:
            transfer.options |= {"mapping": transfer.options.get("mapping", {}) | mapping, "replace": replace}
        transfer.user = user
        start_transfer(transfer)


def build_download_response(transfer: Transfer, user: User) -> FileResponse:
    if (
        transfer.kind != Transfer.Kind.EXPORT
        or transfer.report is None
        or not site_storage.exists(get_storage_name(transfer.archive_path))
    ):
        raise Http404
    description = f"{transfer.dataset or 'all'} {transfer.options['format']} {timezone.localdate(transfer.created_at)}"
    audit.record_action(user, audit.Action.EXPORT, f"Dataset {description}")
    return FileResponse(
        site_storage.open(get_storage_name(transfer.archive_path)),
        as_attachment=True,
        filename=f"{slugify(description)}.zip",
    )


def _build_progress_callback(job: Job) -> Callable[[int, int], None]:
    """Returns a progress callback that also checks free space, as a transfer's output size is not known in advance."""
    report_progress = jobs.create_progress_reporter(job)

    def check_space_and_report(done: int, total: int) -> None:
        _require_free_space(0)
        report_progress(done, total)

    return check_space_and_report


def _run_export(transfer: Transfer, job: Job) -> dict[str, object]:
    shutil.rmtree(transfer.directory, ignore_errors=True)  # partial output of a killed attempt
    exported = export_dataset(
        transfer.archive_path, transfer.options["format"], transfer.dataset, _build_progress_callback(job)
    )
    site_storage.move_to_storage(transfer.directory)
    return exported.as_json()


def _run_import(transfer: Transfer, job: Job) -> dict[str, object]:
    if not transfer.dataset:
        transfer.dataset = Dataset.objects.get_or_create_by_name(transfer.new_dataset_name)
        transfer.save(update_fields=["dataset"])
    options, progress = ImportOptions(**transfer.options), _build_progress_callback(job)
    try:
        with site_storage.open_local_copy(transfer.directory):
            return import_dataset(transfer.directory, str(transfer.dataset), options, progress, transfer.user).as_json()
    finally:
        _delete_empty_dataset(transfer)


def run_transfer_job(job: Job) -> None:
    transfer = Transfer.objects.filter(job=job).first()
    try:
        if not transfer:
            raise DatasetError(_("Its dataset was deleted."))
        report = (_run_export if transfer.kind == Transfer.Kind.EXPORT else _run_import)(transfer, job)
    except DatasetError as error:
        jobs.fail_job(job, str(error))
        return
    with jobs.complete_job(job):
        Transfer.objects.filter(pk=transfer.pk).update(report=report)
    if transfer.kind == Transfer.Kind.IMPORT and not report["unknown"] and not report["kept"]:
        site_storage.delete_path(transfer.directory)  # no class mapping or conflict needs a rerun
