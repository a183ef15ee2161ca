"""Imports training photos with their labels, and the frames of videos, from a directory or a zip."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path, PurePosixPath

from django.utils.translation import gettext as _

from annotation.formats import box_conversion, catalog, classes, manifest
from annotation.formats.records import PLATE, BoxLabel, DatasetError, ParsedLabels, parse_plate_text
from annotation.formats.source import DatasetSource, open_source
from annotation.labels import label_storage, suggestions
from annotation.labels.label_storage import AnnotationContent
from annotation.models import Annotation, Dataset, Origin, State, get_training_photos
from annotation.transfers import video_frames
from annotation.transfers.reports import ImportReport
from recognition.accounts.models import User
from recognition.engine.geometry import Box
from recognition.engine.image import MAX_PHOTO_BYTES, InvalidPhotoError, Picture
from recognition.files.printable_text import replace_unprintable_characters
from recognition.models import Photo
from recognition.models.photo import Purpose
from recognition.photos import ingestion

MAX_QUOTED_ERRORS = 3


@dataclass(frozen=True)
class ImportOptions:
    verified: bool = False
    replace: bool = False
    mapping: Mapping[str, str] = field(default_factory=dict)


def _merge_content(current: Annotation, new: AnnotationContent) -> AnnotationContent | None:
    """Returns the merged labels, or None if merging would delete or modify a stored label."""
    old = AnnotationContent.from_annotation(current)
    box_labels = list(new.box_labels)
    covered = {*new.boxed, *(box_label.kind for box_label in box_labels)}
    box_labels += [box_label for box_label in old.box_labels if box_label.kind not in covered]
    if sorted(box_labels) == sorted(old.box_labels) and new.boxed <= old.boxed:
        return AnnotationContent(old.box_labels, old.boxed, new.state if old.state == State.DRAFT else old.state)
    new_attributes = {box_label[:2]: box_label.attributes.items() for box_label in box_labels}
    is_lossless = all(
        box_label[:2] in new_attributes and box_label.attributes.items() <= new_attributes[box_label[:2]]
        for box_label in old.box_labels
    )
    # Unverified labels must not become verified by a merge with verified ones.
    is_state_compatible = old.state == new.state or (new.state == State.VERIFIED and old.boxed <= new.boxed)
    if current.origin == Origin.IMPORT and is_lossless and is_state_compatible:
        return AnnotationContent(box_labels, old.boxed | new.boxed, new.state)
    return None


class DatasetImporter:
    def __init__(self, source: DatasetSource, options: ImportOptions, user: User | None) -> None:
        self.source, self.options, self.user = source, options, user
        self.mapping, self.report = classes.validate_mapping(options.mapping), ImportReport()
        self.manifest = manifest.read_entries(source)
        self.labels, self.report.formats = catalog.find_labels(source)
        for parsed in self.labels.values():
            for box_label in parsed.box_labels:
                self.report.count_class(box_label.kind, classes.resolve_class(box_label.kind, self.mapping))
        # A class that is declared but has no box is treated as unlabelled.
        used_classes = {
            row.target_class
            for row in self.report.classes.values()
            if row.target_class and row.target_class != classes.IGNORE_CLASS
        }
        self.boxed = frozenset(used_classes if self.report.classes else [PLATE])

    def _build_content(
        self, parsed: ParsedLabels, data: bytes, frame: Box, manifest_entry: manifest.ManifestEntry | None
    ) -> AnnotationContent | None:
        boxes, note = box_conversion.convert_boxes(parsed, data, frame)
        if note:
            self.report.notes.append((parsed.label_file, note))
        box_labels, verified = [], self.options.verified
        kinds = [classes.resolve_class(box_label.kind, self.mapping) for box_label in parsed.box_labels]
        for box_label, kind, box in zip(parsed.box_labels, kinds, boxes, strict=True):
            if not kind or kind == classes.IGNORE_CLASS:
                continue
            if not box:
                verified = False
                reason = _("A box is empty or outside %s, so that photo is left for a person to verify.") % parsed.photo
                self.source.errors.append((parsed.label_file, reason))
                continue
            if manifest_entry:
                converted = suggestions.fill_from_matching_box(BoxLabel(kind, box), manifest_entry.box_labels)
                box_label = box_label.fill_attributes(converted)
            attributes = {} if kind == PLATE else classes.resolve_vehicle_attributes(box_label)
            with self.source.record_errors(f"{parsed.label_file} ({parsed.photo})"):
                attributes["text"] = parse_plate_text(box_label.text) if kind == PLATE else ""
            box_labels.append(BoxLabel(kind, box, **attributes))
        boxed = parsed.boxed or (manifest_entry.boxed if manifest_entry else self.boxed)
        if not box_labels and (None in kinds or not boxed):  # unlabelled, as opposed to labelled as empty
            return None
        return AnnotationContent(list(dict.fromkeys(box_labels)), boxed, State.VERIFIED if verified else State.DRAFT)

    def _store_labels(self, photo: Photo, new: AnnotationContent) -> None:
        with label_storage.lock_annotation(photo) as current:
            # An attribute that the files omit keeps its stored value. An unedited suggestion is not a label.
            is_unedited = not current or current.origin == Origin.MODEL
            stored = [] if not current or is_unedited else current.box_labels
            new = replace(new, box_labels=[suggestions.fill_from_matching_box(box, stored) for box in new.box_labels])
            merged = new if not current or is_unedited else _merge_content(current, new)
            if not merged and not self.options.replace:
                self.report.conflict_count += 1
                raise DatasetError(_("The photo has other labels here already, and they were kept."))
            content = merged or new
            if not current or content != AnnotationContent.from_annotation(current):
                label_storage.store_annotation(photo, current, content, Origin.IMPORT, self.user)
                self.report.labelled_count += 1
                self.report.box_count += len(content.box_labels)
                self.report.verified_count += content.state == State.VERIFIED

    def get_photo_labels(self, name: str, data: bytes, frame: Box) -> AnnotationContent | None:
        """Returns the converted labels of photo `name`, or None. Stores nothing."""
        if parsed := self.labels.get(name):
            with self.source.record_errors(f"{parsed.label_file} ({name})"):
                return self._build_content(parsed, data, frame, self.manifest.get(hashlib.sha256(data).hexdigest()))
        return None

    def import_video(self, name: str, get_dataset: Callable[[], Dataset], report_activity: Callable[[], None]) -> None:
        with self.source.open_local_path(name) as path:
            for seconds, data in video_frames.iter_distinct_frames(path, report_activity):
                self.import_photo(f"{PurePosixPath(name).stem}-{seconds:07.1f}s.jpg", data, get_dataset)

    def import_photo(self, name: str, data: bytes, get_dataset: Callable[[], Dataset]) -> None:
        sha256 = hashlib.sha256(data).hexdigest()
        manifest_entry = self.manifest.get(sha256)
        photo = (
            get_training_photos()
            .filter(sha256__in=[sha256, manifest_entry.original_sha256 if manifest_entry else sha256])
            .first()
        )
        try:
            frame = Box(0, 0, photo.width, photo.height) if photo and photo.width and photo.height else None
            frame = frame or Picture(data).frame
            self.report.existing_count += bool(photo)
            if not photo:
                photo = ingestion.ingest_photo(data, PurePosixPath(name).name, purpose=Purpose.TRAINING)[0]
                self.report.added_count += 1
        except InvalidPhotoError as error:
            raise DatasetError(str(error)) from error
        Photo.objects.filter(pk=photo.pk, width=None).update(width=frame.width, height=frame.height)
        get_dataset().photos.add(photo)
        parsed = self.labels.get(name)
        self.report.unlabelled_count += not parsed
        if parsed:
            with self.source.record_errors(f"{parsed.label_file} ({name})"):
                if content := self._build_content(parsed, data, frame, manifest_entry):
                    self._store_labels(photo, content)


def _require_no_label_files(source: DatasetSource) -> None:
    if errors := catalog.list_label_errors(source):
        message = _(
            "No label file was understood, so nothing was imported. %s To import the photos alone, remove such files."
        )
        details = " ".join(f"{location}: {reason}" for location, reason in errors[:MAX_QUOTED_ERRORS])
        raise DatasetError(message % replace_unprintable_characters(details))


def import_dataset(
    path: Path, dataset: str, options: ImportOptions, progress: Callable[[int, int], None], user: User | None = None
) -> ImportReport:
    """Commits each photo separately, so an interrupted import can be completed by running it again."""
    with open_source(path) as source:
        if not source.photos and not source.videos:
            raise DatasetError(_("There are no photos in it. Labels are imported together with their photos."))
        importer, get_dataset = (
            DatasetImporter(source, options, user),
            cache(lambda: Dataset.objects.get_or_create_by_name(dataset)),
        )
        if not importer.labels:
            _require_no_label_files(source)
        total = len(source.photos) + len(source.videos)
        for index, name in enumerate([*source.photos, *source.videos]):
            progress(index, total)
            with source.record_errors(name):
                if index < len(source.photos):
                    importer.import_photo(name, source.read_file(name, MAX_PHOTO_BYTES), get_dataset)
                else:
                    importer.import_video(name, get_dataset, partial(progress, index, total))
        progress(total, total)
        reason = _("It is not a photo, nor labels for a photo that is here.")
        importer.report.skipped = source.errors + [
            (name, reason) for name in source.names if name not in source.used_names
        ]
        return importer.report
