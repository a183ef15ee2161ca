import argparse
from pathlib import Path
from typing import Any

from django.core.management import CommandError

from annotation.transfers.importing import ImportOptions, import_dataset
from anpr_site.cli.management.dataset_command import DatasetCommand, add_map_option


class Command(DatasetCommand):
    help = "Takes in training photos with any labels beside them, and the distinct frames of videos."

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("path", type=Path, help="a folder, a zip or a video")
        parser.add_argument("--verified", action="store_true", help="the labels are right, and need no second look")
        add_map_option(parser)
        parser.add_argument("--dataset", default="", help="the dataset to add to (default: named after PATH)")
        parser.add_argument("--replace", action="store_true", help="overwrite labels that differ from the files'")

    def handle(self, *args: Any, **options: Any) -> None:
        path = options["path"].resolve()
        name = options["dataset"].strip() or (path.name if path.is_dir() else path.stem).strip() or "Imported"
        import_options = ImportOptions(options["verified"], options["replace"], dict(options["map"]))
        with self.show_progress("Importing") as progress:
            report = import_dataset(path, name, import_options, progress)
        self.print_report(report)
        if report.unknown_classes:
            self.print_line("To take in an unknown class, import again with --map NAME=plate or --map NAME=vehicle.")
        if report.conflict_count:
            self.print_line("To overwrite the labels that were kept, import again with --replace.")
        if not report.added_count + report.existing_count:
            raise CommandError("No photo could be imported.")
