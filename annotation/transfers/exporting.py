"""Exports verified photos as a dataset, with one photo in memory at a time."""

import hashlib
import re
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath

from django.db.models import Exists, OuterRef
from django.utils.translation import gettext as _

from annotation.formats import manifest, orientation
from annotation.formats.catalog import ATTRIBUTELESS_FORMATS, WRITERS
from annotation.formats.records import CLASSES, TEST, TRAIN, DatasetError, ExportSample
from annotation.formats.target import DatasetTarget, create_target
from annotation.models import Annotation, Dataset, Label, get_training_photos
from annotation.transfers.reports import ExportReport
from recognition.engine.image import InvalidPhotoError
from recognition.models import Photo

# File names that the formats use, and Windows device names.
RESERVED_STEM_PATTERN = re.compile(r".*classes|train|test|val|valid|con|prn|aux|nul|(com|lpt)\d", re.IGNORECASE)


def _allocate_stem(photo: Photo, used_stems: set[str]) -> str:
    """Returns a portable, unique file stem based on the photo's name, and adds it to `used_stems`."""
    stem = re.sub(r"[^\w-]+", "_", PurePosixPath(photo.name).stem).strip("_-").encode()[:150].decode(errors="ignore")
    stem = stem or "photo"
    while stem.casefold() in used_stems or RESERVED_STEM_PATTERN.fullmatch(stem):
        stem += f"-{photo.pk}"
    used_stems.add(stem.casefold())
    return stem


def export_dataset(
    path: Path, format_name: str, dataset: Dataset | None, progress: Callable[[int, int], None]
) -> ExportReport:
    """Writes a directory or zip at `path`; `dataset` None selects all photos.

    Raises DatasetError if none is verified.
    """
    annotations, is_crop_export = (
        Annotation.objects.filter_by_dataset(dataset).filter_verified(),
        format_name == "crops",
    )
    report = ExportReport(unverified_count=get_training_photos(dataset).count() - annotations.count())
    if is_crop_export:
        annotations = annotations.filter(Exists(Label.objects.filter(annotation=OuterRef("pk")).exclude(text="")))
    if not (total := annotations.count()):
        raise DatasetError(
            _("No verified plate has its text yet. Type some in the editor.")
            if is_crop_export
            else _("No photo is verified yet. Verify some in the editor, or import them as verified.")
        )

    needs_manifest_boxes = format_name in ATTRIBUTELESS_FORMATS
    # YOLO trainers need validation photos, which a small selection may lack. The stored split does not change.
    lacks_test_split = format_name in {"yolo", "darknet"} and total > 1 and not annotations.filter(side=TEST).exists()

    def generate_samples(target: DatasetTarget) -> Iterator[ExportSample]:
        used_stems: set[str] = set()
        manifest_file = None if is_crop_export else target.open_spooled_file(manifest.MANIFEST_FILE)
        for index, annotation in enumerate(annotations.iter_in_batches()):
            progress(index, total)
            photo, boxed = annotation.photo, frozenset(annotation.boxed)
            try:
                image, suffix, size = orientation.convert_to_portable_image(photo.read_bytes())
            except (InvalidPhotoError, FileNotFoundError) as error:
                reason = (
                    str(error)
                    if isinstance(error, InvalidPhotoError)
                    else _("Its file is missing from the data folder.")
                )
                report.skipped.append((photo.name, reason))
                continue
            box_labels = [box_label for box_label in annotation.box_labels if box_label.text or not is_crop_export]
            split = TEST if lacks_test_split and index == total - 1 else annotation.side
            sample = ExportSample(_allocate_stem(photo, used_stems) + suffix, image, size, box_labels, split, boxed)
            report.box_count += len(box_labels)
            report.train_count += sample.split == TRAIN
            report.test_count += sample.split == TEST
            if manifest_file:
                extra_labels = [box_label for box_label in box_labels if needs_manifest_boxes and box_label.attributes]
                entry = manifest.ManifestEntry(photo.sha256, boxed, extra_labels)
                manifest_file.write(manifest.format_entry(sample.name, hashlib.sha256(image).hexdigest(), entry))
                report.partly_boxed_count += len(boxed) < len(CLASSES)
            yield sample
        progress(total, total)

    with create_target(path) as target:
        WRITERS[format_name](generate_samples(target), target)
    return report
