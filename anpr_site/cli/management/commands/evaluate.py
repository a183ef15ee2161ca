import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from django.core.management import CommandError

from annotation.formats.records import TEST, TRAIN
from annotation.retraining import evaluation
from anpr_site.cli.management.dataset_command import DatasetCommand, add_map_option, get_dataset_by_name
from recognition.catalog import selection
from recognition.catalog.methods import METHODS_BY_ROLE
from recognition.engine.model_directory import EngineError
from recognition.evaluation.metrics import MATCH_IOU
from recognition.evaluation.proportions import Accuracy
from recognition.evaluation.scorecards import Scorecard
from recognition.files.printable_text import replace_unprintable_characters
from recognition.models.version import get_models_directory

MAX_LISTED_CONFUSIONS = 8


def _parse_iou(text: str) -> float:
    if not 0 < (iou := float(text)) <= 1:
        raise argparse.ArgumentTypeError("give more than 0 and at most 1")
    return iou


def _format_report(report: dict[str, Any], with_mistakes: bool) -> Iterator[str]:
    for mistake in report["mistakes"] if with_mistakes else []:
        yield f"{mistake['file']}: {mistake['mistake']}; label {mistake['label'] or '-'}, read {mistake['read'] or '-'}"
    yield f"{report['detector']} with {report['reader']}. A plate is found at IoU {report['iou']:g}."
    yield ""
    yield f"{'Stage':24}{'Right':>7}{'Of':>7}{'Share':>8}   95% interval"
    for name, stage in report["stages"].items():
        accuracy, title = Accuracy(stage["right"], stage["of"]), name.replace("_", " ").capitalize()
        lower_bound, upper_bound = accuracy.confidence_interval
        yield (
            f"{title:24}{accuracy.correct_count:7}{accuracy.total_count:7}{accuracy.ratio:8.1%}"
            f"   {lower_bound:.0%} to {upper_bound:.0%}"
        )
    yield ""
    if report["photos"]:
        yield (
            f"Detection accuracy: {report['detection_accuracy']:.2%}, from {report['false_plates']} false and "
            f"{report['plates'] - report['found']} missed plates in {report['photos']} photos"
        )
    for kind, score in report["boxes"].items():
        yield f"Boxes of {kind}: AP {score['ap50']:.1%} at IoU 0.5, mean IoU {score['mean_iou']:.2f}"
    if report["with_text"]:
        yield f"Read with O and 0 told apart: {report['read_strictly']} of {report['with_text']}"
        yield f"Accepted without review: {report['accepted']}, of which {report['accepted_and_right']} are right"
    else:
        yield "No plate has its text, so reading was not scored."
    if confusions := report["confused"][:MAX_LISTED_CONFUSIONS]:
        pairs = (f"{label or 'nothing'} as {read or 'nothing'} ({count})" for label, read, count in confusions)
        yield f"Most often misread: {', '.join(pairs)}"
    reader_timing = f", and {report['ms_a_plate']} ms to read a plate" if report["ms_a_plate"] is not None else ""
    yield f"Median time: {report['ms_a_photo']} ms a photo{reader_timing}"


class Command(DatasetCommand):
    help = "Scores a detector and a reader on labelled photos, stage by stage. Nothing is stored."

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        photos = parser.add_mutually_exclusive_group(required=True)
        photos.add_argument("path", nargs="?", type=Path, help="a folder or zip, in any format that can be imported")
        photos.add_argument("--dataset", help="the verified photos of this dataset")
        parser.add_argument("--side", choices=[TRAIN, TEST], help="only this side of the dataset")
        for role, methods in METHODS_BY_ROLE.items():
            parser.add_argument(f"--{role}", choices=methods, default="", help="default: the one that the site uses")
        parser.add_argument(
            "--iou", type=_parse_iou, default=MATCH_IOU, help="at which a plate is found (default: 0.5)"
        )
        add_map_option(parser)
        parser.add_argument("--mistakes", action="store_true", help="list each plate that was missed or misread")
        parser.add_argument("--json", action="store_true", help="print every figure and mistake as JSON")

    def handle(self, *args: Any, **options: Any) -> None:
        if options["side"] and options["path"]:
            raise CommandError("--side is for a dataset. For files, give the folder of that side.")
        with self.show_progress("Evaluating") as progress:
            try:
                engine = selection.load_engine(
                    get_models_directory(), None, options["detector"], options["reader"], "any"
                )
                scorecard = Scorecard(engine, options["iou"])
                if options["path"]:
                    skipped = evaluation.evaluate_files(scorecard, options["path"], dict(options["map"]), progress)
                else:
                    skipped = evaluation.evaluate_dataset(
                        scorecard, get_dataset_by_name(options["dataset"]), options["side"], progress
                    )
            except EngineError as error:
                raise CommandError(error) from error
        for location, reason in skipped:
            self.stderr.write(replace_unprintable_characters(f"Skipped {location}: {reason}"))
        if not scorecard.photos:
            raise CommandError(
                "No photo here has labels. Give a folder or zip with label files, or a dataset with verified photos."
            )
        if options["json"]:
            self.stdout.write(json.dumps(scorecard.as_json() | {"skipped": skipped}))
        else:
            for line in _format_report(scorecard.as_json(), options["mistakes"]):
                self.print_line(line)
