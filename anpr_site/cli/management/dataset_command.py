"""The base class and options of the dataset commands."""

import argparse
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from django.core.management import CommandError
from rich.console import Console
from rich.progress import Progress

from annotation.formats.records import DatasetError
from annotation.models import Dataset
from annotation.transfers.reports import TransferReport
from anpr_site.cli.management.site_command import SiteCommand
from anpr_site.maintenance import first_run
from recognition.files.printable_text import replace_unprintable_characters


def _parse_class_mapping(text: str) -> tuple[str, str]:
    old, equals, new = text.rpartition("=")
    if not equals:
        raise argparse.ArgumentTypeError("write it as OLD=NEW, such as licence=plate")
    return old, new


def add_map_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--map",
        type=_parse_class_mapping,
        action="append",
        default=[],
        metavar="OLD=NEW",
        help="take the class OLD as plate, vehicle or ignore; repeat it for each class",
    )


def get_dataset_by_name(name: str) -> Dataset:
    if not (dataset := Dataset.objects.filter_by_name(name).first()):
        names = ", ".join(map(str, Dataset.objects.all())) or "none"
        raise CommandError(f"No dataset is called {name!r}. The datasets are: {names}.")
    return dataset


class DatasetCommand(SiteCommand):
    @contextmanager
    def show_progress(self, title: str) -> Iterator[Callable[[int, int], None]]:
        """Prepares the site and yields a (completed, total) callback.

        Converts dataset and I/O errors to CommandError.
        """
        first_run.prepare_site()
        console = Console(stderr=True)
        try:
            with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
                task = bar.add_task(title, total=None)
                yield lambda done, total: bar.update(task, completed=done, total=total)
        except (DatasetError, OSError) as error:
            raise CommandError(error) from error

    def print_line(self, line: str) -> None:
        self.stdout.write(replace_unprintable_characters(line))

    def print_report(self, report: TransferReport) -> None:
        for location, reason in report.skipped:
            self.print_line(f"Skipped {location}: {reason}")
        for location, note in report.notes:
            self.print_line(f"Note on {location}: {note}")
        for line in report.build_summary():
            self.print_line(line)
