"""Registers and activates model versions. The database is authoritative; engines load the published in-use.json."""

import json
import time
from functools import lru_cache
from pathlib import Path

from django.db import transaction
from django.db.models import F, Q
from django.utils import timezone

from recognition.accounts import audit
from recognition.accounts.models import User
from recognition.catalog import selection
from recognition.catalog.methods import DETECTOR_ROLE, METHODS_BY_KIND, READER_ROLE
from recognition.engine.model_directory import EngineError, get_model_version, read_manifest, verify_checksums
from recognition.engine.pipeline import Engine
from recognition.files.data_directory import write_atomically
from recognition.infrastructure import locks, storage
from recognition.infrastructure.storage import site_storage
from recognition.models import ModelVersion, SiteSettings
from recognition.models.version import get_models_directory

CHECKSUM_CACHE_SECONDS = 3600


def get_engine(threads: int | None = 1) -> Engine:
    """Returns the cached engine for the active models. Call it for each photo, to pick up changes."""
    return selection.load_engine(get_models_directory(), threads)


def get_active_version(kind: str) -> ModelVersion | None:
    """Returns None if the shipped model is active."""
    return ModelVersion.objects.filter(kind=kind, is_active=True).first()


def get_active_directory(kind: str) -> Path | None:
    return version.directory if (version := get_active_version(kind)) else METHODS_BY_KIND[kind].shipped_directory


def get_version_name(directory: Path | None) -> str:
    """Returns the version name of the model in `directory`, without opening a site model, which may be corrupt."""
    if directory and directory.parent == get_models_directory():
        return directory.name
    return get_model_version(read_manifest(directory)) if directory else ""


def _query_selection() -> selection.ModelSelection:
    site = SiteSettings.get_current()
    return selection.ModelSelection(
        methods={DETECTOR_ROLE: site.detector, READER_ROLE: site.reader},
        versions=dict(ModelVersion.objects.filter(is_active=True).values_list("kind", "name")),
        regions=site.regions,
        region_files=site.region_files,
    )


def _download_active_models() -> selection.ModelSelection:
    """Returns the database's selection, after downloading its models that are unpublished or missing locally."""
    active_selection = _query_selection()
    published_names = selection.read_selection(get_models_directory())["versions"].values()
    for name in active_selection["versions"].values():
        if name not in published_names or not (get_models_directory() / name).is_dir():
            site_storage.download_path(get_models_directory() / name)
    return active_selection


def sync_active_models() -> None:
    """Publishes a selection that another machine made. Takes no lock if the published selection is current."""
    if _download_active_models() != selection.read_selection(get_models_directory()):
        publish_active_models()


def publish_active_models() -> None:
    """Writes the database's selection to in-use.json. It may download models, so call it outside a transaction."""
    while True:
        downloaded_selection = _download_active_models()
        with transaction.atomic():
            locks.lock_models()
            if downloaded_selection != _query_selection():  # changed during the download
                continue
            if downloaded_selection != selection.read_selection(get_models_directory()):
                content = json.dumps(downloaded_selection).encode()
                write_atomically(get_models_directory() / selection.SELECTION_FILE, content)
            return


def register_model(directory: Path, parent: str) -> ModelVersion:
    """Stores a copy of the model in `directory` as an inactive version. Raises EngineError for a wrong checksum."""
    manifest = verify_checksums(directory)
    version = ModelVersion(name=get_model_version(manifest), kind=manifest["kind"], parent=parent)
    for path in directory.iterdir():
        name = storage.get_storage_name(version.directory / path.name)
        site_storage.save_file(name, path.read_bytes(), keep_local_copy=True)
    return ModelVersion.objects.get_or_create(name=version.name, defaults={"kind": version.kind, "parent": parent})[0]


def verify_model(version: ModelVersion) -> None:
    """Downloads the model if necessary, and raises EngineError if it is corrupt. Call it outside a transaction."""
    site_storage.download_path(version.directory)
    verify_checksums(version.directory)


def activate_model(
    kind: str, version: ModelVersion | None, *, is_rollback: bool = False, user: User | None = None
) -> None:
    """Verifies and activates `version`, or the shipped model if it is None. Raises EngineError if it is corrupt."""
    if version:
        verify_model(version)
    set_active_version(kind, version, is_rollback=is_rollback, user=user)


def _unlink_version(version: ModelVersion) -> None:
    """Removes `version` from the rollback chain, so that the chain has no cycle and ends at the shipped model."""
    predecessor_id = ModelVersion.objects.values_list("replaced", flat=True).get(pk=version.pk)
    ModelVersion.objects.filter(replaced=version).update(replaced=predecessor_id)
    ModelVersion.objects.filter(Q(pk=version.pk) | Q(replaced=F("pk"))).update(replaced=None)


@transaction.atomic
def set_active_version(
    kind: str, version: ModelVersion | None, *, is_rollback: bool = False, user: User | None = None
) -> None:
    """Activates a `version` that has passed `verify_model`, and publishes it on commit."""
    locks.lock_models()
    if (previous := get_active_version(kind)) == version:
        return
    ModelVersion.objects.filter(kind=kind, is_active=True).update(is_active=False)
    if unlinked := previous if is_rollback else version:
        _unlink_version(unlinked)
    if version:
        version.refresh_from_db()
        version.is_active, version.went_live_at = True, timezone.now()
        if not is_rollback:  # so that each further rollback goes one step further back
            version.replaced = previous
        version.save()
    audit.record_action(
        user, audit.Action.MODEL, f"Live {kind} model: {previous or 'shipped'} → {version or 'shipped'}"
    )
    transaction.on_commit(publish_active_models)


@lru_cache(maxsize=len(METHODS_BY_KIND))
def _verify_model_cached(directory: Path, _files: frozenset[storage.StoredFile], _period: float) -> None:
    """Verifies checksums. The other arguments are cache keys: the file metadata and the time period."""
    verify_checksums(directory)


def find_corrupt_models() -> list[tuple[ModelVersion, str]]:
    """Returns (version, error message) for each active model that fails checksum verification."""
    corrupt_models = []
    for version in ModelVersion.objects.filter(is_active=True):
        try:
            files = frozenset(storage.walk_local_files(storage.get_storage_name(version.directory)))
            _verify_model_cached(version.directory, files, time.monotonic() // CHECKSUM_CACHE_SECONDS)
        except EngineError as error:
            corrupt_models.append((version, str(error)))
    return corrupt_models
