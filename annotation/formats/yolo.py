"""YOLO's text files, in its own layout and in Darknet's: a line of `class x y width height` for each box."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import PurePosixPath
from typing import NamedTuple

import yaml

from annotation.formats import yolo_rows
from annotation.formats.records import (
    CLASSES,
    SPLIT_DIRECTORIES,
    BoxLabel,
    DatasetError,
    ExportSample,
    ParsedLabels,
    convert_parse_errors,
    parse_coordinate,
)
from annotation.formats.source import DatasetSource, compute_path_similarity
from annotation.formats.target import DatasetTarget
from recognition.engine.geometry import Box

CLASS_LIST_SUFFIXES = (".names", "classes.txt", "darknet.labels")
PHOTO_LIST_FILES = {"train.txt", "test.txt", "val.txt", "valid.txt", "obj.data"}  # ignored: the site assigns splits


class DatasetSettings(NamedTuple):
    names: dict[str, str]  # by class index
    keypoint_value_count: int | None = None  # per row; None unless a YAML file describes the dataset


def _read_settings(source: DatasetSource, file: str) -> DatasetSettings:
    if file.lower().endswith(CLASS_LIST_SUFFIXES):
        return DatasetSettings({str(index): name for index, (_, name) in enumerate(source.read_lines(file))})
    try:
        settings = yaml.load(source.read_file(file), yaml.BaseLoader)  # constructs only strings, lists and dictionaries
    except (yaml.YAMLError, RecursionError) as error:
        raise DatasetError(f"The file is not valid YAML: {' '.join(str(error).split())}") from error
    settings = {key.lower(): value for key, value in settings.items()} if isinstance(settings, dict) else {}
    names = dict(enumerate(settings["names"])) if isinstance(settings.get("names"), list) else settings.get("names")
    if not isinstance(names, dict) or not all(isinstance(name, str) for name in names.values()):
        raise DatasetError("It has no list of class names under `names`.")
    with convert_parse_errors():
        keypoint_count, dimension_count = map(int, settings.get("kpt_shape", (0, 0)))
    return DatasetSettings({str(index): name for index, name in names.items()}, keypoint_count * dimension_count)


def _split_line(line: str) -> tuple[str, list[float]]:
    fields = re.split(r"[,;]?\s+|;", line.rstrip(",;"))
    kind, *coordinates = fields if len(fields) > 1 else line.split(",")
    kind = re.sub(r"^(\d+)\.0*(e\+0+)?$", r"\1", kind)  # NumPy writes integers in float notation
    return kind, [parse_coordinate(value) for value in coordinates]


def _parse_label_file(
    source: DatasetSource, file: str, settings: DatasetSettings, has_outlines: Callable[[], bool]
) -> Iterator[BoxLabel]:
    for line_number, line in source.read_lines(file):
        try:
            kind, values = _split_line(line)
            box = yolo_rows.parse_row(values, settings.keypoint_value_count, has_outlines)
        except DatasetError as error:
            raise DatasetError(f"Line {line_number}: {error}") from error
        yield BoxLabel(settings.names.get(kind, kind), box)


def _find_nearest_settings(directory: str, settings_by_file: dict[str, DatasetSettings]) -> DatasetSettings:
    ranks = {other: (compute_path_similarity(directory, other)[0], -other.count("/")) for other in settings_by_file}
    highest = max(ranks.values(), default=None)
    nearest = [other for other in settings_by_file if ranks[other] == highest]
    if any(settings_by_file[other].names != settings_by_file[nearest[0]].names for other in nearest):
        raise DatasetError(f"{' and '.join(nearest)} number the classes differently. Remove the wrong one.")
    candidates = (settings_by_file[other] for other in nearest)
    return max(
        candidates,
        key=lambda item: (item.keypoint_value_count or 0, item.keypoint_value_count == 0),
        default=DatasetSettings({}),
    )


def read_labels(source: DatasetSource) -> Iterator[ParsedLabels]:
    settings_by_file, label_files = {}, defaultdict(list)
    for file in source.list_by_suffix(".yaml", ".yml", *CLASS_LIST_SUFFIXES):
        with source.record_errors(file):
            settings_by_file[file] = _read_settings(source, file)
    for file in source.list_by_suffix(".txt", ".data"):
        if PurePosixPath(file).name.lower() in PHOTO_LIST_FILES and not source.has_photo(file):
            source.used_names.add(file)
        elif file not in source.used_names and source.has_photo(file):
            label_files[file[: file.rfind("/") + 1]].append(file)
            source.used_names.add(file)
    # Some tools write a class list in every directory.
    get_settings = cache(lambda directory: _find_nearest_settings(directory, settings_by_file))

    @cache
    def has_outlines(directory: str) -> bool:
        for file in label_files[directory]:
            with suppress(DatasetError):  # reported below
                if any(yolo_rows.is_certain_outline(_split_line(line)[1]) for _, line in source.read_lines(file)):
                    return True
        return False

    for directory, files in label_files.items():
        for file in files:
            with source.record_errors(file):
                box_labels = [
                    *_parse_label_file(source, file, get_settings(directory), partial(has_outlines, directory))
                ]
                yield ParsedLabels(file, source.resolve_photo(file), box_labels, is_normalised=True)


def _format_line(kind: str, box: Box, width: int, height: int) -> str:
    ratios = (box.x0 + box.x1) / 2 / width, (box.y0 + box.y1) / 2 / height, box.width / width, box.height / height
    return f"{CLASSES.index(kind)} {' '.join(f'{ratio:.6f}' for ratio in ratios)}\n"


def _format_label_file(sample: ExportSample) -> str:
    return "".join(_format_line(box_label.kind, box_label.box, *sample.size) for box_label in sample.box_labels)


def _substitute_empty_splits(paths: dict[str, str], used_splits: set[str]) -> dict[str, str]:
    """Returns `paths` with an empty split's replaced by the other's, because trainers fail on an empty split."""
    return {split: paths[split if split in used_splits else min(used_splits, default=split)] for split in paths}


def write_dataset(samples: Iterable[ExportSample], target: DatasetTarget) -> None:
    used_splits = set()
    for sample in samples:
        target.write_file(f"images/{SPLIT_DIRECTORIES[sample.split]}/{sample.name}", sample.image)
        target.write_file(f"labels/{SPLIT_DIRECTORIES[sample.split]}/{sample.stem}.txt", _format_label_file(sample))
        used_splits.add(sample.split)
    names = _substitute_empty_splits(SPLIT_DIRECTORIES, used_splits)
    directories = {SPLIT_DIRECTORIES[split]: f"images/{name}" for split, name in names.items()}
    settings = {**directories, "nc": len(CLASSES), "names": dict(enumerate(CLASSES))}
    target.write_file("data.yaml", yaml.safe_dump(settings, sort_keys=False))


def write_darknet(samples: Iterable[ExportSample], target: DatasetTarget) -> None:
    target.write_file("obj.names", "".join(f"{name}\n" for name in CLASSES))
    target.create_directory("backup")
    list_names, used_splits = {split: f"{split}.txt" for split in SPLIT_DIRECTORIES}, set()
    split_lists = {split: target.open_spooled_file(name) for split, name in list_names.items()}
    for sample in samples:
        target.write_file(f"obj/{sample.name}", sample.image)
        target.write_file(f"obj/{sample.stem}.txt", _format_label_file(sample))
        split_lists[sample.split].write(f"obj/{sample.name}\n")
        used_splits.add(sample.split)
    train, valid = _substitute_empty_splits(list_names, used_splits).values()
    target.write_file(
        "obj.data", f"classes = {len(CLASSES)}\ntrain = {train}\nvalid = {valid}\nnames = obj.names\nbackup = backup/\n"
    )
