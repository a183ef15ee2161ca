"""The process that trains and compares a site's model: `python -m recognition.training.retrain DIRECTORY`.

It is separate from the worker, so that it can be killed, runs at a lower priority, and frees torch's memory on exit.
"""

import json
import os
import sys
import threading
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import NoReturn

from recognition.catalog import selection
from recognition.catalog.methods import CLASSIFIER_ROLE, METHODS_BY_KIND, READER_ROLE, TRAINING_SPECS
from recognition.datasets import labelled_photos
from recognition.datasets.training_plan import TrainingPlan, TrainingProgress
from recognition.engine.model_directory import EngineError
from recognition.engine.yolo_detector import is_yolo_model
from recognition.training import classifier_comparison, comparison
from recognition.training.comparison import Comparison, Finding

# In the run's directory: the inputs, then the outputs.
REQUEST_FILE, SNAPSHOT_DIRECTORY = "order.json", "snapshot"
MODEL_DIRECTORY = "model"
PROGRESS_FILE = "progress.jsonl"
COMPARISON_FILE = "comparison.json"
ERROR_FILE = "refusal.txt"


@dataclass(frozen=True)
class TrainingRequest:
    """The contents of REQUEST_FILE. The field names are its keys, which resumable runs have stored."""

    kind: str
    minutes: float  # 0 for an imported model, which is only compared
    models: str  # the path of the site's models directory
    live: str  # the name of the site's active model, or empty if it has none


def _compare_models(
    request: TrainingRequest,
    active_directory: Path | None,
    candidate_directory: Path,
    held_out: list[labelled_photos.LabelledPhoto],
) -> Comparison:
    method, engine = METHODS_BY_KIND[request.kind], selection.load_engine(Path(request.models), 1)
    candidate = method.load_model(candidate_directory, 1)
    shipped = selection.load_method(method, None, 1) if method.shipped_directory else None
    baseline = selection.load_method(method, active_directory, 1) if active_directory else shipped or candidate
    if method.role == READER_ROLE:
        result = comparison.compare_readers(replace(engine, reader=baseline), candidate, shipped, held_out)
    elif method.role == CLASSIFIER_ROLE:
        result = classifier_comparison.compare_classifiers(baseline, candidate, held_out)
    else:
        result = comparison.compare_detectors(replace(engine, detector=baseline), candidate, shipped, held_out)
    result.finding = result.finding if active_directory or shipped else Finding.FIRST
    result.rows = result.rows if held_out or shipped else []
    return result


def execute_request(directory: Path) -> None:
    """Trains and compares the model that `directory` requests, and writes MODEL_DIRECTORY and COMPARISON_FILE."""
    request = TrainingRequest(**json.loads((directory / REQUEST_FILE).read_bytes()))
    active_directory = Path(request.models, request.live) if request.live else None

    def report_progress(progress: TrainingProgress) -> None:
        with (directory / PROGRESS_FILE).open("a") as file:
            print(json.dumps(progress), file=file)
        if progress.score is not None:
            print(progress, flush=True)

    can_fine_tune = active_directory and not is_yolo_model(active_directory)
    initial_directory = active_directory if can_fine_tune else METHODS_BY_KIND[request.kind].shipped_directory
    plan = TrainingPlan(
        labelled_photos.load_labelled_photos([directory / SNAPSHOT_DIRECTORY]),
        directory / MODEL_DIRECTORY,
        request.minutes,
        report_progress,
        initial_directory,
        is_adapting=True,
    )
    if request.minutes:
        plan.output_directory.mkdir(exist_ok=True)
        resolve_name(TRAINING_SPECS[request.kind].trainer)(plan)
    print("Comparing the exported model with the live one.", flush=True)
    result = _compare_models(request, active_directory, plan.output_directory, plan.held_out_photos)
    for checkpoint_path in plan.output_directory.glob(f"{plan.checkpoint_path.stem}.*"):
        checkpoint_path.unlink()
    (directory / COMPARISON_FILE).write_text(json.dumps(asdict(result)))


def _exit_with_worker() -> NoReturn:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_exit_with_worker, daemon=True).start()
    try:
        execute_request(Path(sys.argv[1]))
    except (ValueError, EngineError) as error:  # their messages describe invalid training data
        Path(sys.argv[1], ERROR_FILE).write_text(str(error), encoding="utf-8")
        raise
