"""Import and export reports, shared by the command line and the pages."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from django.utils.translation import gettext as _

from recognition.files.printable_text import replace_unprintable_characters

MAX_REPORT_ROWS = 5000  # a stored report is loaded in full by pages and API lists


def _truncate_rows(rows: list[tuple[str, str]]) -> list[list[str]]:
    truncated = [
        [replace_unprintable_characters(location), replace_unprintable_characters(message)]
        for location, message in rows[:MAX_REPORT_ROWS]
    ]
    if omitted_count := len(rows) - len(truncated):
        truncated.append(["…", _("And %s more. The `anpr` command lists them all.") % f"{omitted_count:,}"])
    return truncated


class ClassCount(NamedTuple):
    target_class: str | None  # None for an unknown class
    box_count: int


@dataclass
class TransferReport(ABC):
    skipped: list[tuple[str, str]] = field(default_factory=list)  # (location, reason)
    notes: list[tuple[str, str]] = field(default_factory=list)
    box_count: int = 0

    @abstractmethod
    def build_summary(self) -> list[str]: ...

    def as_json(self) -> dict[str, Any]:
        return {
            "summary": [replace_unprintable_characters(line) for line in self.build_summary()],
            "skipped": _truncate_rows(self.skipped),
            "notes": _truncate_rows(self.notes),
        }


@dataclass
class ImportReport(TransferReport):
    formats: list[str] = field(default_factory=list)
    classes: dict[str, ClassCount] = field(default_factory=dict)  # by source class name
    added_count: int = 0
    existing_count: int = 0
    labelled_count: int = 0
    verified_count: int = 0
    unlabelled_count: int = 0
    conflict_count: int = 0  # photos whose stored labels differ from the files'

    def count_class(self, name: str, target_class: str | None) -> None:
        self.classes[name] = ClassCount(target_class, self.classes[name].box_count + 1 if name in self.classes else 1)

    @property
    def unknown_classes(self) -> list[str]:
        return [name for name, row in self.classes.items() if not row.target_class]

    def build_summary(self) -> list[str]:
        summary = [
            _("Format: %s.") % (", ".join(self.formats) or _("photos without labels")),
            _("Photos added: %(added_count)s. Already here: %(existing_count)s. Without labels: %(unlabelled_count)s.")
            % vars(self),
            _("Photos labelled: %(labelled_count)s. Verified: %(verified_count)s. Boxes: %(box_count)s.") % vars(self),
        ]
        for name, (target_class, box_count) in self.classes.items():
            line = (
                _("Class “%(name)s”: %(box_count)s, as %(target_class)s.")
                if target_class
                else _("Unknown class “%(name)s”: %(box_count)s left out.")
            )
            summary.append(line % {"name": name, "box_count": box_count, "target_class": target_class})
        return summary

    def as_json(self) -> dict[str, Any]:
        return super().as_json() | {
            "unknown": [replace_unprintable_characters(name) for name in self.unknown_classes],
            "kept": self.conflict_count,
        }


@dataclass
class ExportReport(TransferReport):
    train_count: int = 0
    test_count: int = 0
    partly_boxed_count: int = 0
    unverified_count: int = 0

    def build_summary(self) -> list[str]:
        summary = [
            _("Photos for training: %(train_count)s. For testing: %(test_count)s. Boxes: %(box_count)s.") % vars(self)
        ]
        if self.unverified_count:
            summary.append(_("Photos left out because they are not verified: %s.") % self.unverified_count)
        if self.partly_boxed_count:
            summary.append(_("Photos with only one class boxed: %s. anpr.jsonl says which.") % self.partly_boxed_count)
        return summary
