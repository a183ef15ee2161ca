"""Training the thesis's classifier, with the settings of its Table 16. As a command, it rebuilds the shipped model."""

import argparse
import json
import time
from collections.abc import Iterable, Sequence
from itertools import islice
from math import ceil
from operator import attrgetter
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import numpy as np
import xgboost
from numpy.typing import NDArray

from recognition.datasets import labelled_photos
from recognition.datasets.splits import split_by_key
from recognition.datasets.training_plan import TrainingPlan, TrainingProgress
from recognition.engine.alphabet import ALPHABET
from recognition.engine.confidence import compute_logit
from recognition.engine.geometry import Floats
from recognition.engine.model_directory import read_manifest, write_checksums, write_manifest
from recognition.evaluation.calibration import fit_calibration
from recognition.methods import model_files
from recognition.methods.thesis import character_extraction
from recognition.methods.thesis.character_extraction import GreyPlate
from recognition.methods.thesis.features import FEATURE_COUNT, compute_features
from recognition.methods.thesis.forest import MAX_TREE_DEPTH, Forest
from recognition.methods.thesis.reader import ThesisReader

MAX_BOOSTING_ROUNDS, LEARNING_RATE = 500, 0.1
EARLY_STOPPING_ROUNDS, MIN_LOSS_IMPROVEMENT = 10, 1e-3  # the improvement is in test log loss
XGBOOST_PARAMETERS = {
    "objective": "multi:softprob",
    "num_class": len(ALPHABET),
    "eta": LEARNING_RATE,
    "max_depth": MAX_TREE_DEPTH,
    "max_bin": 64,
    "colsample_bynode": 0.5,
    "gamma": 1.0,  # prunes weak splits, which keeps the file small
    "nthread": 1,
}
# Rendered plates cover all 36 classes, which a site's plates may not.
MAX_RENDERED_FOR_TRAINING, MAX_RENDERED_FOR_ADAPTATION, RENDERED_PER_MINUTE, MIN_RENDERED_COUNT = 7000, 1500, 2500, 50


class FeatureTable(NamedTuple):
    features: Floats
    classes: NDArray[np.intp]  # indices into ALPHABET
    weights: Floats


def build_feature_table(*groups: tuple[Iterable[GreyPlate], float]) -> FeatureTable:
    """Builds one row for each extracted character. Each of `groups` is (plates, sample weight)."""
    rows = [
        (compute_features(mask), ALPHABET.index(symbol), weight)
        for plates, weight in groups
        for plate in plates
        for mask, symbol in zip(character_extraction.extract_characters(plate), plate.text, strict=False)
    ]
    table, classes, weights = zip(*rows, strict=True)
    return FeatureTable(np.stack(table), np.array(classes, np.intp), np.array(weights, np.float32))


class _ProgressCallback(xgboost.callback.TrainingCallback):
    def __init__(self, plan: TrainingPlan) -> None:
        super().__init__()
        self.plan, self.started = plan, time.monotonic()

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        budget_ratio = max(
            (time.monotonic() - self.started) / (60 * self.plan.minutes), (epoch + 1) / MAX_BOOSTING_ROUNDS
        )
        self.plan.report_progress(
            TrainingProgress(min(budget_ratio, 1), epoch + 1, float(evals_log["test"]["mlogloss"][-1]))
        )
        return budget_ratio >= 1


def train_forest(
    training: FeatureTable, test: FeatureTable, plan: TrainingPlan, feature_count: int = FEATURE_COUNT
) -> Forest:
    """Boosts trees on the first `feature_count` features, with early stopping on `test`.

    Adaptation extends the shipped forest, never the site's previous one, so that the model does not grow with each run.
    """
    base_forest = (
        Forest.from_path(model_files.THESIS_MODEL_DIRECTORY / model_files.ARRAYS_FILE) if plan.is_adapting else None
    )

    def build_matrix(table: FeatureTable) -> xgboost.DMatrix:
        margins = (
            base_forest.predict_margins(table.features)
            if base_forest
            else np.zeros((len(table.classes), len(ALPHABET)), np.float32)
        )
        return xgboost.DMatrix(
            table.features[:, :feature_count], table.classes, weight=table.weights, base_margin=margins
        )

    callbacks = [
        xgboost.callback.EarlyStopping(rounds=EARLY_STOPPING_ROUNDS, min_delta=MIN_LOSS_IMPROVEMENT, save_best=True),
        _ProgressCallback(plan),
    ]
    trees = xgboost.train(
        XGBOOST_PARAMETERS,
        build_matrix(training),
        MAX_BOOSTING_ROUNDS,
        evals=[(build_matrix(test), "test")],
        callbacks=callbacks,
        verbose_eval=False,
    )
    return Forest.from_xgboost(trees.save_raw("json"), base_forest)


def save_forest(trees: Forest, output_directory: Path, test_plates: list[GreyPlate]) -> None:
    """Writes `trees` to `output_directory`, with a calibration that is fitted on `test_plates`."""
    model_files.save_model(output_directory, model_files.THESIS_KIND, trees.arrays, rounds=trees.round_count)
    reader = ThesisReader(output_directory)
    reads = [
        (reader.select_segmentation(plate.pixels)[0], labelled_photos.get_plate_key(plate.text))
        for plate in test_plates
    ]
    outcomes: list[tuple[Sequence[float], bool]] = [
        ((compute_logit(read.confidence), 1), labelled_photos.get_plate_key(read.text) == key) for read, key in reads
    ]
    held_out = {"count": len(outcomes), "read": sum(is_correct for _, is_correct in outcomes)}
    write_manifest(output_directory, reader.manifest | {"calibration": fit_calibration(outcomes), "held_out": held_out})


def train_thesis_reader(plan: TrainingPlan) -> None:
    """Writes a model to `plan.output_directory`. Raises ValueError if too few plates can be segmented."""
    site_plates = list(character_extraction.extract_labelled_plates(plan.training_photos))
    usable = (plate for plate in site_plates if character_extraction.extract_characters(plate))
    if (count := len(list(islice(usable, model_files.MIN_EXAMPLE_COUNT)))) < model_files.MIN_EXAMPLE_COUNT:
        raise ValueError(
            f"The xgboost reader needs {model_files.MIN_EXAMPLE_COUNT} plates that can be cut into the characters of "
            f"their text, and has {count}. Review more; sharp plates at least 100 pixels wide cut best."
        )
    rng, max_count = Random(0), MAX_RENDERED_FOR_ADAPTATION if plan.is_adapting else MAX_RENDERED_FOR_TRAINING
    budget_count = max(MIN_RENDERED_COUNT, ceil(RENDERED_PER_MINUTE * plan.minutes))
    rendered = [character_extraction.render_grey_plate(rng) for _ in range(min(max_count, budget_count))]
    weight = max(1, len(rendered) / len(site_plates)) ** 0.5 if plan.is_adapting else 1
    splits = list(zip(*(split_by_key(plates, attrgetter("text")) for plates in (site_plates, rendered)), strict=True))
    training, test = (build_feature_table((real, weight), (synthetic, 1)) for real, synthetic in splits)
    real, synthetic = splits[1]
    save_forest(train_forest(training, test, plan), plan.output_directory, real + synthetic[: max(len(real), 50)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog=f"python -m {__spec__.name}")
    parser.add_argument("data", nargs="+", type=Path, help="directories of plates, each with a truth.jsonl")
    parser.add_argument(
        "--out", type=Path, default=model_files.THESIS_MODEL_DIRECTORY, help="default: the shipped model's directory"
    )
    options = parser.parse_args()
    try:
        train_thesis_reader(TrainingPlan(labelled_photos.load_labelled_photos(options.data), options.out, 15, print))
        write_checksums(options.out)
    except (OSError, ValueError) as error:
        parser.exit(1, f"{error}\n")
    print("Held out:", json.dumps(read_manifest(options.out)["held_out"]))
