"""Streams the records of a large XML document in bounded memory, whatever its encoding and structure."""

from collections.abc import Iterator
from typing import IO
from xml.etree.ElementTree import Element

from defusedxml.ElementTree import iterparse

MAX_RECORD_BYTES = 4 * 2**20  # a record is parsed whole, into as much as eighty times its size
MAX_RECORD_ELEMENTS = 70_000  # four for each of the 16,384 cells that Excel allows a row
MAX_DISTINCT_NAMES = 1000  # the parser keeps every tag, attribute name and namespace until the document ends


class XmlLimitError(Exception):
    """A record exceeds MAX_RECORD_BYTES or MAX_RECORD_ELEMENTS, or the document exceeds MAX_DISTINCT_NAMES."""


class _CountingReader:
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.byte_count = file, 0

    def read(self, size: int = MAX_RECORD_BYTES, /) -> bytes:
        if self.byte_count > MAX_RECORD_BYTES:
            raise XmlLimitError
        self.byte_count += len(data := self._file.read(size))
        return data


def iter_records(file: IO[bytes], parent_tag: str) -> Iterator[Element]:
    """Yields each child of the first element named `parent_tag`, and discards it. The rest of `file` is not read."""
    reader, names, parent = _CountingReader(file), set[object](), None
    depth = element_count = 0
    for event, element in iterparse(reader, ("start", "end", "start-ns"), forbid_dtd=True):
        if event == "start-ns":
            names.add(element)
        elif event == "start":
            element_count += 1
            names.add(element.tag)
            names.update(element.keys())
            if parent is not None:
                depth += 1
            elif element.tag == parent_tag:
                parent = element
        elif element is parent:
            return
        elif parent is not None and not (depth := depth - 1):
            yield element
            del parent[0]
            reader.byte_count = element_count = 0
        if element_count > MAX_RECORD_ELEMENTS or len(names) > MAX_DISTINCT_NAMES:
            raise XmlLimitError
