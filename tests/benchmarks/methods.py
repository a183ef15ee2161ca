"""The figures in docs/papers.md: python -m tests.benchmarks.methods --help"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from random import Random

import numpy as np
from PIL import Image
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import classification_report, confusion_matrix

from recognition.datasets import labelled_photos, splits
from recognition.datasets.training_plan import TrainingPlan
from recognition.engine.alphabet import ALPHABET
from recognition.engine.geometry import Box
from recognition.engine.pipeline import Engine
from recognition.evaluation import metrics, scorecards
from recognition.methods.dpm import training as dpm
from recognition.methods.dpm.detector import DpmDetector
from recognition.methods.tesseract.reader import TesseractReader
from recognition.methods.thesis import character_extraction, features, training
from recognition.methods.thesis.reader import ThesisReader
from recognition.methods.thesis.segmentation import extract_grey_plate
from recognition.synthesis import plate_numbers, plates
from recognition.synthesis.text_rendering import Typeface
from tests.support.photos import convert_to_picture as as_picture

THESIS_CHARACTERS = "0123456789ABCDGPT"
FEATURE_SETS = {
    "Hu alone": features.HU_FEATURE_COUNT,
    "the thesis's ten": features.THESIS_FEATURE_COUNT,
    "ours": features.FEATURE_COUNT,
}
DPM_PHOTO_COUNT, RENDERED_PLATE_COUNT = 30, 1000


def print_scorecard(engine, photos):
    scorecard = scorecards.score_engine(engine, photos)
    print(
        engine.version,
        scorecard.count_stages(),
        scorecard.counts,
        f"equation 7: {scorecard.counts.detection_accuracy:.2%}",
        sep="\n",
    )
    for name, times in (("photo", scorecard.photo_ms), ("plate", scorecard.plate_ms)):
        print(f"ms a {name}: median {np.median(times):.1f}, mean {np.mean(times):.1f}, most {max(times):.1f}")


def measure_thesis(options):
    """The shipped detector with the thesis reader."""
    print_scorecard(
        Engine(Engine.load_shipped(threads=1).detector, ThesisReader(), ("any",)),
        labelled_photos.load_labelled_photos([options.directory]),
    )


def measure_paper(options):
    """Trains the DPM on 30 of the directory's photos, and tests it with Tesseract on the others."""
    photos = labelled_photos.load_labelled_photos([options.directory])
    if options.seed is not None:
        Random(options.seed).shuffle(photos)
    with tempfile.TemporaryDirectory() as output_directory:
        training_photos = [replace(photo, split="train") for photo in photos[:DPM_PHOTO_COUNT]]
        started = time.perf_counter()
        dpm.train_dpm(TrainingPlan(training_photos, Path(output_directory), 15, lambda _: None))
        print(f"Trained in {time.perf_counter() - started:.0f} s")
        print_scorecard(
            Engine(DpmDetector(Path(output_directory)), TesseractReader(), ("any",)), photos[DPM_PHOTO_COUNT:]
        )


def measure_retraining(options):
    """The thesis reader, before and after training on half of a directory's plates, or of rendered ones."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        photos = (
            labelled_photos.load_labelled_photos([options.directory])
            if options.directory
            else list(render_in_new_typeface(Path(temporary_directory)))
        )
        photos = [
            replace(photo, split="test" if splits.is_key_held_out(photo.plates[0].key, 2) else "train")
            for photo in photos
        ]
        plan = TrainingPlan(photos, Path(temporary_directory), 15, lambda _: None, is_adapting=True)
        training.train_thesis_reader(plan)
        print(f"Learnt from {len(plan.training_photos)} photos")
        for reader in (ThesisReader(), ThesisReader(plan.output_directory)):
            print(reader.version, metrics.compute_accuracy(metrics.run_reader(reader, plan.held_out_photos)))


def render_in_new_typeface(directory):
    rng = Random(1)
    for index in range(200):
        plate = plates.render_bhutanese_plate(
            rng, plate_numbers.fill_mask(rng, "BP-#-@####"), Typeface("OldStandard-Bold.ttf")
        )
        (image := Image.fromarray(plate.pixels)).save(path := directory / f"{index}.png")
        yield labelled_photos.LabelledPhoto(path, [labelled_photos.Label(Box(0, 0, *image.size), plate.text)], None)


def print_classes(truth, predicted, symbols):
    truth, predicted = (np.array(list(ALPHABET))[classes] for classes in (truth, predicted))
    print(classification_report(truth, predicted, labels=list(symbols), zero_division=0))
    for symbol, row in zip(
        " " + symbols, [symbols, *confusion_matrix(truth, predicted, labels=list(symbols))], strict=True
    ):
        print(symbol, *(f"{cell or '.':>3}" for cell in row))


def render_sharp_plate(rng, printed):
    """Renders a frontal plate without degradation, in an Arial-like typeface as most of the thesis's are."""
    plate = plates.render_bhutanese_plate(rng, printed, Typeface.choose_standard_typeface(rng, "arial"))
    picture = as_picture(Image.fromarray(plate.pixels))
    return character_extraction.GreyPlate(extract_grey_plate(picture, picture.frame), plate.text)


def measure_ablation(options):
    """The thesis's Tables 14 to 20, on characters from a directory's plates, or else from rendered ones."""
    if options.directory:
        grey_plates = list(
            character_extraction.extract_labelled_plates(labelled_photos.load_labelled_photos([options.directory]))
        )
    else:
        rng = Random(1)
        texts = (
            plate_numbers.fill_mask(rng, f"B{rng.choice('PGT')}-#-{rng.choice('ABCD')}####")
            for _ in range(RENDERED_PLATE_COUNT)
        )
        grey_plates = [
            (render_sharp_plate if options.sharp else character_extraction.render_grey_plate)(rng, text)
            for text in texts
        ]
    symbols = ALPHABET if options.all else THESIS_CHARACTERS
    plate_splits = splits.split_by_key(grey_plates, lambda plate: plate.text)
    training_table, test_table = (
        training.FeatureTable(*(column[np.isin(table.classes, [*map(ALPHABET.index, symbols)])] for column in table))
        for table in (training.build_feature_table((split, 1)) for split in plate_splits)
    )
    print(
        f"{len(grey_plates)} plates; {len(training_table.classes)} characters to train on, "
        f"and {len(test_table.classes)} to test"
    )
    for name, count in FEATURE_SETS.items():
        trees = training.train_forest(training_table, test_table, TrainingPlan([], Path(), 60, lambda _: None), count)
        fitted, predicted = (
            trees.predict_margins(table.features, len(ALPHABET)).argmax(1) for table in (training_table, test_table)
        )
        forest = RandomForestClassifier(random_state=0).fit(training_table.features[:, :count], training_table.classes)
        print(
            f"{name} ({count} features): XGBoost {np.mean(predicted == test_table.classes):.2%} "
            f"after {trees.round_count} rounds, "
            f"{np.mean(fitted == training_table.classes):.2%} in training; "
            f"random forest {forest.score(test_table.features[:, :count], test_table.classes):.2%}"
        )
        print_classes(test_table.classes, predicted, symbols)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    commands = parser.add_subparsers(required=True)
    for measure in (measure_thesis, measure_paper, measure_retraining, measure_ablation):
        command = commands.add_parser(measure.__name__.removeprefix("measure_"), help=measure.__doc__)
        command.set_defaults(measure=measure)
        command.add_argument(
            "directory",
            type=Path,
            nargs=None if measure in (measure_thesis, measure_paper) else "?",
            help="with a truth.jsonl",
        )
    commands.choices["paper"].add_argument("--seed", type=int, help="choose the 30 at random (default: the first)")
    commands.choices["ablation"].add_argument("--all", action="store_true", help="36 characters, not the thesis's 17")
    commands.choices["ablation"].add_argument(
        "--sharp", action="store_true", help="render clean plates in one typeface"
    )
    options = parser.parse_args()
    options.measure(options)
