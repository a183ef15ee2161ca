"""Reads a directory or zip without extraction. Only listed files can be opened, which prevents path traversal."""

import os
import posixpath
import shutil
import tempfile
import unicodedata
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from io import BytesIO, TextIOWrapper
from itertools import islice, takewhile
from pathlib import Path, PurePosixPath
from typing import IO
from urllib.parse import unquote

from annotation.formats.records import DatasetError
from recognition.engine.image import PHOTO_SUFFIXES
from recognition.files import zip_archives
from recognition.video.limits import VIDEO_SUFFIXES

MAX_FILES = 200_000
MAX_LINES = MAX_ERRORS = 2 * MAX_FILES
MAX_DATASET_BYTES = 20 * 2**30  # limits an upload, and a zip's uncompressed size
MAX_COMPRESSION_RATIO = 100  # photos compress very little, and labels about tenfold
MAX_PHOTO_LABEL_BYTES = 2 * 2**20
MAX_DATASET_LABEL_BYTES = 200 * 2**20
_SPLIT_NAMES = {"train", "val", "valid", "test"}


def _normalise_path(name: str) -> str:
    """Normalises case, Unicode form and separators, because labels from Windows and macOS may differ in these."""
    return unicodedata.normalize("NFC", name.strip().replace("\\", "/")).casefold()


def _is_system_file(name: str) -> bool:
    parts = _normalise_path(name).split("/")
    return any(part.startswith(".") and part.strip(".") for part in parts) or bool({"__macosx", "thumbs.db"} & {*parts})


def compute_path_similarity(first_path: str, second_path: str) -> tuple[int, int]:
    """Returns the number of directory names that two paths share: (as a common prefix, at any depth)."""
    first, second = (_normalise_path(path).split("/")[:-1] for path in (first_path, second_path))
    common_prefix = takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))
    return len(list(common_prefix)), len({*first} & {*second})


def _are_in_different_splits(first_path: str, second_path: str) -> bool:
    first, second = (_SPLIT_NAMES.intersection(_normalise_path(path).split("/")) for path in (first_path, second_path))
    return bool(first and second and first != second)


def _find_candidate_photos(by_directory: dict[str, list[str]], exact_path: str, stated_path: str) -> list[str]:
    """Narrows the photos with one stem by the common directory layouts, so that ranking is not quadratic."""
    directory, stated_directory = f"/{exact_path}".rpartition("/")[0], f"/{stated_path}".rpartition("/")[0]
    if stated_path:
        candidates = [photo for photo in by_directory.get(directory, []) if _normalise_path(photo) == exact_path] or [
            photo
            for candidate_directory, photos in by_directory.items()
            if candidate_directory.endswith(stated_directory)
            for photo in photos
            if f"/{_normalise_path(photo)}".endswith(f"/{stated_path}")
            and not _are_in_different_splits(exact_path, photo)
        ]
    else:
        image_directory = "/".join("images" if part == "labels" else part for part in directory.split("/"))
        candidates = by_directory.get(directory) or by_directory.get(image_directory, [])
    return candidates or [photo for photos in by_directory.values() for photo in photos]


@contextmanager
def _convert_read_errors() -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, UnicodeError, zipfile.BadZipFile, zlib.error, NotImplementedError) as error:
        raise DatasetError(f"The file cannot be read: {error}.") from error


class DatasetSource:
    def __init__(self, sizes: dict[str, int], open_file: Callable[[str], IO[bytes]], paths: dict[str, Path]) -> None:
        """`paths` has the local path of each file that is not in a zip."""
        self._sizes, self._open, self._paths = sizes, open_file, paths
        self.names = sorted(name for name in sizes if not _is_system_file(name))
        self.photos = self.list_by_suffix(*PHOTO_SUFFIXES)
        self.videos = self.list_by_suffix(*VIDEO_SUFFIXES)
        self.used_names: set[str] = set()
        self.errors: list[tuple[str, str]] = []  # (location, message)
        self._by_stem: dict[str, dict[str, list[str]]] = defaultdict(dict)  # by stem, then directory
        for photo in self.photos:
            path = PurePosixPath(_normalise_path(photo))
            self._by_stem[path.stem].setdefault(f"/{path}".rpartition("/")[0], []).append(photo)

    def list_by_suffix(self, *suffixes: str) -> list[str]:
        return [name for name in self.names if name.lower().endswith(suffixes)]

    def read_file(self, name: str, max_bytes: int = MAX_PHOTO_LABEL_BYTES) -> bytes:
        """Returns the content and marks the file as used.

        Raises DatasetError if it is unreadable or over `max_bytes`.
        """
        self.used_names.add(name)
        if self._sizes[name] > max_bytes:
            raise DatasetError(f"The file is too large: the limit is {max_bytes // 2**20} MB.")
        with _convert_read_errors(), self._open(name) as file:
            return file.read(self._sizes[name])

    @contextmanager
    def open_local_path(self, name: str) -> Iterator[Path]:
        """Yields the file's path, or that of a temporary copy if it is in a zip, and marks it as used."""
        self.used_names.add(name)
        with tempfile.TemporaryDirectory() as directory:
            if not (path := self._paths.get(name)):
                with (
                    _convert_read_errors(),
                    self._open(name) as member,
                    (path := Path(directory, "copy")).open("wb") as copy,
                ):
                    shutil.copyfileobj(member, copy)
            yield path

    def read_lines(self, name: str, max_bytes: int = MAX_PHOTO_LABEL_BYTES) -> list[tuple[int, str]]:
        """Returns (line number, text) for each line that is neither blank nor a comment."""
        try:
            lines = [
                *map(
                    str.strip,
                    islice(TextIOWrapper(BytesIO(self.read_file(name, max_bytes)), "utf-8-sig"), MAX_LINES + 1),
                )
            ]
        except UnicodeDecodeError as error:
            raise DatasetError("The file is not UTF-8 text. Save it again as UTF-8.") from error
        if len(lines) > MAX_LINES:
            raise DatasetError(f"The file has more than {MAX_LINES:,} lines. Split it.")
        return [(line_number, line) for line_number, line in enumerate(lines, 1) if line and not line.startswith("#")]

    @contextmanager
    def record_errors(self, location: str) -> Iterator[None]:
        """Records and suppresses a DatasetError under `location`. Raises once there are more than MAX_ERRORS."""
        try:
            yield
        except DatasetError as error:
            self.errors.append((location, str(error)))
            if len(self.errors) > MAX_ERRORS:
                first = ": ".join(self.errors[0])
                raise DatasetError(f"The files have more than {MAX_ERRORS:,} faults, such as in {first}") from None

    def _has_stem(self, path: str) -> bool:
        return PurePosixPath(_normalise_path(path)).stem in self._by_stem

    def has_photo(self, label_file: str) -> bool:
        return self._has_stem(label_file) or self._has_stem(unquote(label_file))

    def resolve_photo(self, label_file: str, stated_path: str = "") -> str:
        """Returns the photo that best matches `stated_path`, or the stem of `label_file` if that is empty.

        The directories in `stated_path` may be another machine's. Raises DatasetError for no match or a tie.
        """
        if not self._has_stem(stated_path or label_file):  # web-based tools write percent-encoded names
            label_file, stated_path = unquote(label_file), unquote(stated_path)
        expected = PurePosixPath(_normalise_path(stated_path or label_file))
        exact_path = (
            posixpath.normpath(PurePosixPath(_normalise_path(label_file)).parent / expected)
            if stated_path
            else label_file
        )
        by_directory = self._by_stem.get(expected.stem) or self._by_stem.get(expected.name, {})
        candidates = _find_candidate_photos(
            by_directory, _normalise_path(exact_path), str(expected) if stated_path else ""
        )
        ranks = {
            photo: (
                _normalise_path(photo) == exact_path,
                f"/{_normalise_path(photo)}".endswith(f"/{expected}"),
                compute_path_similarity(exact_path, photo),
                photo.endswith(stated_path),
            )
            for photo in candidates
            if _normalise_path(photo) == exact_path or not _are_in_different_splits(exact_path, photo)
        }
        if not ranks:
            raise DatasetError(f"Its photo, {stated_path or expected.stem}, is not among the files.")
        highest = max(ranks.values())
        best = [photo for photo, rank in ranks.items() if rank == highest]
        if len(best) > 1:
            raise DatasetError(f"It could be for {best[0]} or {best[1]}. Give the photos different names.")
        return best[0]


def _build_file_count_error() -> DatasetError:
    return DatasetError(f"There are more than {MAX_FILES:,} files. Import them in parts.")


def _open_local_source(root: Path, candidates: Iterable[Path]) -> DatasetSource:
    paths = {}
    for path in candidates:
        if path.is_file():
            paths[os.fsencode(path.relative_to(root).as_posix()).decode(errors="replace")] = path
            if len(paths) > MAX_FILES:
                raise _build_file_count_error()
    return DatasetSource(
        {name: path.stat().st_size for name, path in paths.items()}, lambda name: paths[name].open("rb"), paths
    )


def _open_archive(file: IO[bytes], name: str) -> zip_archives.BoundedZipFile:
    try:
        return zip_archives.BoundedZipFile(file, MAX_FILES)
    except zip_archives.TooManyFilesError:
        raise _build_file_count_error() from None
    except zip_archives.UnsupportedZipError:
        raise DatasetError(
            "The zip has a password or an unusual compression. Unpack it and import the folder."
        ) from None
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise DatasetError(f"{name} is neither a folder nor a whole zip file.") from error


def _open_archive_source(archive: zip_archives.BoundedZipFile, compressed_size: int) -> DatasetSource:
    files = (member for member in archive.infolist() if member.filename and not member.is_dir())
    members = {member.filename.replace("\\", "/"): member for member in files}
    sizes = {name: member.file_size for name, member in members.items()}
    if archive.uncompressed_size > min(
        MAX_DATASET_BYTES, max(MAX_DATASET_LABEL_BYTES, MAX_COMPRESSION_RATIO * compressed_size)
    ):
        raise DatasetError(
            f"The zip unpacks to more than {MAX_DATASET_BYTES // 2**30} GB, or {MAX_COMPRESSION_RATIO} times its size. "
            "Unpack it yourself and import the folder."
        )
    return DatasetSource(sizes, lambda name: archive.open(members[name]), {})


@contextmanager
def open_source(path: Path) -> Iterator[DatasetSource]:
    """Opens a directory, a zip, a video, or a directory that contains only a zip. Raises DatasetError."""
    if path.is_dir():
        source = _open_local_source(path, path.rglob("*"))
        if len(source.names) != 1 or not source.list_by_suffix(".zip"):
            yield source
            return
        path /= source.names[0]
    if not path.is_file():
        raise DatasetError(f"{path} does not exist.")
    if path.suffix.lower() in VIDEO_SUFFIXES:
        yield _open_local_source(path.parent, [path])
        return
    with path.open("rb") as file:
        yield _open_archive_source(_open_archive(file, path.name), path.stat().st_size)
