"""Export, validation and import of model bundles: zips of a model directory."""

import tempfile
import zipfile
import zlib
from io import SEEK_END, BytesIO
from pathlib import Path, PurePosixPath
from typing import IO

from django.db import transaction
from django.utils.translation import gettext as _

from annotation.models import TrainingRun
from annotation.retraining import examples, runs, yolo_import
from annotation.retraining.runs import RetrainingError
from recognition.accounts.models import User
from recognition.catalog.methods import METHODS_BY_KIND, TRAINING_SPECS
from recognition.engine.model_directory import (
    FORMAT_VERSION,
    MANIFEST_FILE,
    NETWORK_FILE,
    EngineError,
    get_model_version,
    verify_checksums,
)
from recognition.engine.reader import LEGACY_READER_ARCHITECTURE
from recognition.engine.yolo_detector import CLASSES_FILE, YOLO_ARCHITECTURE
from recognition.files import zip_archives
from recognition.infrastructure.storage import get_storage_name, site_storage
from recognition.models import ModelVersion
from recognition.registry import get_version_name
from recognition.training import retrain

MAX_BUNDLE_BYTES = 100 * 2**20  # uncompressed
MAX_BUNDLE_FILES = 20


def export_bundle(version: ModelVersion) -> BytesIO:
    site_storage.download_path(version.directory)
    file = BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for path in sorted(version.directory.iterdir()):
            archive.write(path, path.name)
    file.seek(0)
    return file


def _extract_bundle(file: IO[bytes], directory: Path) -> None:
    """Extracts the files without their directory prefixes. Raises RetrainingError for an invalid or oversized zip."""
    limits = {"files": MAX_BUNDLE_FILES, "size": MAX_BUNDLE_BYTES // 2**20}
    size_error = RetrainingError(_("A model has at most %(files)s files and %(size)s MB.") % limits)
    try:
        with zip_archives.BoundedZipFile(
            file, 3 * MAX_BUNDLE_FILES
        ) as archive:  # allows for directories and macOS metadata files
            members = {PurePosixPath(info.filename).name: info for info in archive.infolist() if not info.is_dir()}
            if len(members) > MAX_BUNDLE_FILES or archive.uncompressed_size > MAX_BUNDLE_BYTES:
                raise size_error
            if MANIFEST_FILE not in members:
                raise zipfile.BadZipFile
            for name, member in members.items():
                if name.replace(".", "").replace("-", "").isalnum() and not name.startswith("."):
                    (directory / name).write_bytes(archive.read_member(member))
    except zip_archives.TooManyFilesError:
        raise size_error from None
    except (zip_archives.UnsupportedZipError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError) as error:
        raise RetrainingError(_("This is not a whole model zip, nor an .onnx file. Download it again.")) from error


def _validate_bundle(directory: Path) -> tuple[str, list[str]]:
    """Returns (model kind, file names). Raises RetrainingError if the model is corrupt, incompatible or a duplicate."""
    try:
        manifest = verify_checksums(directory)
        training = TRAINING_SPECS[manifest["kind"]]
        architectures = {training.architecture, LEGACY_READER_ARCHITECTURE if manifest["kind"] == "reader" else None}
        required_files = training.files
        if (manifest["kind"], manifest["architecture"]) == ("detector", YOLO_ARCHITECTURE):
            architectures, required_files = {YOLO_ARCHITECTURE}, frozenset([NETWORK_FILE, CLASSES_FILE])
        is_compatible = manifest["format"] == FORMAT_VERSION and manifest["architecture"] in architectures
        is_complete = required_files <= set(manifest["files"]) and manifest["sha256"] in manifest["files"].values()
        examples.read_fingerprints(directory)
    except EngineError as error:
        raise RetrainingError(_("The model is not as it was made. %s") % error) from error
    except (KeyError, TypeError, ValueError):
        is_compatible = is_complete = False
    if not is_compatible or not is_complete:
        raise RetrainingError(_("This release cannot run that model. Bring both sites to the same release."))
    name = get_model_version(manifest)
    if ModelVersion.objects.filter(name=name).exists() or name == get_version_name(
        METHODS_BY_KIND[training.kind].shipped_directory
    ):
        raise RetrainingError(_("This site already has the model %s.") % name)
    return training.kind, [MANIFEST_FILE, *manifest["files"]]


def import_bundle(file: IO[bytes], user: User, plate_classes: str = "", vehicle_classes: str = "") -> TrainingRun:
    """Validates a bundle, or a YOLO detector named *.onnx, and queues its comparison. Raises RetrainingError."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        if not file.name.lower().endswith(".onnx"):
            _extract_bundle(file, Path(temporary_directory))
        elif file.seek(0, SEEK_END) > MAX_BUNDLE_BYTES:
            raise RetrainingError(_("A model has at most %s MB.") % (MAX_BUNDLE_BYTES // 2**20))
        else:
            file.seek(0)
            yolo_import.write_yolo_model(file, Path(temporary_directory), plate_classes, vehicle_classes)
        kind, names = _validate_bundle(Path(temporary_directory))
        with transaction.atomic():
            run = runs.create_run(kind, 0, user)
            for name in names:
                storage_name = get_storage_name(run.directory / retrain.MODEL_DIRECTORY / name)
                site_storage.save_file(storage_name, Path(temporary_directory, name).read_bytes())
    return run
