"""Label Studio's JSON and JSON-MIN: a list of tasks, with regions in percentages of the photo's sides."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from itertools import chain
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from annotation.formats import records
from annotation.formats.records import BoxLabel, DatasetError, ParsedLabels, convert_parse_errors
from annotation.formats.source import DatasetSource
from recognition.engine.geometry import Box
from recognition.engine.image import PHOTO_SUFFIXES

UPLOAD_PREFIX_PATTERN = re.compile(r"^[0-9a-f]{8}-")  # added to the name of each uploaded file

# The merged values of all results with one region id: the shape, its labels, and per-region texts and choices.
Region = dict[str, Any]


def _is_full_task(task: dict[str, Any]) -> bool:
    return isinstance(task.get("data"), dict)


def is_format(data: Any) -> bool:
    tasks = data if isinstance(data, list) else [data]
    return any(isinstance(task, dict) and (_is_full_task(task) or "annotation_id" in task) for task in tasks[:1])


def _list_full_regions(task: dict[str, Any]) -> list[Region] | None:
    """Returns the regions of the ground truth or else the latest annotation, or None if the task has none."""
    annotations = task.get("annotations") or task.get("completions") or []
    submitted = [item for item in annotations if not (item.get("was_cancelled") or item.get("skipped"))]
    if not submitted:
        return None
    best = max(submitted, key=lambda item: (bool(item.get("ground_truth")), str(item.get("updated_at"))))
    regions: dict[object, Region] = defaultdict(dict)
    for index, result in enumerate(best["result"]):
        if value := result.get("value"):
            region = regions[result.get("id", index)]
            if "choices" in value:  # an attribute, named after its control
                region[result["from_name"].lower()] = " ".join(value["choices"])
            else:
                region |= result | value
    return list(regions.values())


def _list_minimal_regions(task: dict[str, Any]) -> list[Region] | None:
    """JSON-MIN has no region ids. Results are merged by their shapes, and texts are in the order of the regions."""
    if not task.get("annotation_id"):
        return None
    regions: dict[str, Region] = defaultdict(dict)
    for values in task.values():
        for value in values if isinstance(values, list) else []:
            if isinstance(value, dict) and "original_width" in value:
                regions[str([value.get(name) for name in ("x", "y", "width", "height", "points")])] |= value
    texts: Any = next((task[name] for name in ("transcription", "text") if name in task), [])
    if len(texts := texts if isinstance(texts, list) else [texts]) == len(regions):
        return [{"text": text} | region for text, region in zip(texts, regions.values(), strict=True)]
    return list(regions.values())


def _parse_rectangle(region: Region) -> Box:
    """A rectangle is rotated clockwise about its top left corner, in pixels."""
    x, y, width, height = (records.parse_coordinate(region[name]) for name in ("x", "y", "width", "height"))
    angle = math.radians(records.parse_coordinate(region.get("rotation") or 0))
    aspect_ratio = region["original_width"] / region["original_height"] if angle else 1
    cos, sin = math.cos(angle), math.sin(angle)
    corners = (
        (x + dx * cos - dy * sin / aspect_ratio, y + dx * sin * aspect_ratio + dy * cos)
        for dx in (0, width)
        for dy in (0, height)
    )
    return records.parse_bounding_box(chain.from_iterable(corners))


def _parse_region(region: Region) -> BoxLabel:
    labels = next((value for name, value in region.items() if name.endswith("labels") and isinstance(value, list)), [])
    kind = " ".join(labels) or region.get("from_name", "region")
    if "points" in region:
        box = records.parse_bounding_box(chain.from_iterable(region["points"]))
    elif "height" in region:
        box = _parse_rectangle(region)
    else:
        return records.build_unsupported_label(kind, region.get("type", "shape"))
    text = "\n".join(region["text"]) if isinstance(region.get("text"), list) else region.get("text")
    attributes = {name: value for name, value in region.items() if name != "type"} | {"text": text}
    return records.build_box_label(kind, box.scale_by(0.01, 0.01), attributes)


def _get_stated_path(task: dict[str, Any]) -> str:
    """Returns the decoded path of the task's photo. Local storage gives it in the query parameter `d`."""
    fields = task["data"] if _is_full_task(task) else task
    urls = {name: urlsplit(value) for name, value in fields.items() if isinstance(value, str)}
    paths = {
        name: parse_qs(url.query.replace("+", "%2B")).get("d", [unquote(url.path)])[0] for name, url in urls.items()
    }
    return next((path for path in paths.values() if path.lower().endswith((*PHOTO_SUFFIXES,))), None) or paths["image"]


def _get_upload_name(path: str) -> str:
    """Returns the file name as Label Studio stores it after an upload, without the random prefix."""
    return re.sub(r"[^-\w.]", "", PurePosixPath(path).name.strip().replace(" ", "_")).casefold()


def _create_photo_resolver(source: DatasetSource, file: str, stated_paths: set[str]) -> Callable[[str], str]:
    """Returns a function that finds a photo by its stated path, or else by its name before the upload."""
    original_names = {path: UPLOAD_PREFIX_PATTERN.sub("", _get_upload_name(path)) for path in stated_paths}
    upload_counts = Counter(original_names.values())

    @cache
    def index_photos() -> dict[str, list[str]]:
        photos = defaultdict(list)
        for photo in source.photos:
            photos[_get_upload_name(photo)].append(photo)
        return photos

    def resolve_photo(path: str) -> str:
        name = original_names[path]
        if source.has_photo(path) or not (photos := index_photos().get(name)):
            return source.resolve_photo(file, path)
        if len(photos) > 1 or upload_counts[name] > 1:
            raise DatasetError(f"Several photos were uploaded as {name}. Export the photos from Label Studio too.")
        return photos[0]

    return resolve_photo


def read_document(source: DatasetSource, file: str, data: Any) -> Iterator[ParsedLabels]:
    tasks, stated_paths = data if isinstance(data, list) else [data], set()
    for task in tasks:
        with suppress(DatasetError), convert_parse_errors():  # reported below
            stated_paths.add(_get_stated_path(task))
    resolve_photo = _create_photo_resolver(source, file, stated_paths)
    for number, task in enumerate(tasks, 1):
        with source.record_errors(f"{file}, task {number}"), convert_parse_errors():
            regions = _list_full_regions(task) if _is_full_task(task) else _list_minimal_regions(task)
            if regions is not None:
                box_labels = [_parse_region(region) for region in regions if region.keys() & {"x", "points", "rle"}]
                yield ParsedLabels(file, resolve_photo(_get_stated_path(task)), box_labels, is_normalised=True)
