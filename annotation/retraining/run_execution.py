"""Executes a run on a worker: writes the snapshot, supervises the training process and applies its result."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from django.utils.translation import gettext as _

from annotation.formats.records import TEST, TRAIN
from annotation.models import TrainingRun
from annotation.retraining import examples, snapshot
from recognition import jobs, registry
from recognition.catalog import selection
from recognition.catalog.methods import TRAINING_SPECS
from recognition.engine.geometry import Box
from recognition.engine.image import Picture
from recognition.engine.model_directory import EngineError, write_checksums
from recognition.files.data_directory import write_atomically
from recognition.infrastructure import locks
from recognition.infrastructure.storage import site_storage
from recognition.models import Job, SiteSettings
from recognition.models.version import get_models_directory
from recognition.photos import thumbnails
from recognition.training import retrain
from recognition.training.comparison import Finding

POLL_SECONDS = 0.5
TRAINING_NICENESS = 19  # training gets about 1% of a contended core
LOG_FILE, MAX_LOG_CHARACTERS = "log.txt", 20_000
MAX_CURVE_POINTS = 200
MAX_GALLERY_IMAGES = 24  # per gallery: fixed and broken


def _prepare_run(run: TrainingRun, progress: Callable[[int, int], None]) -> None:
    """Writes the snapshot, fingerprints and request. The request is written last and marks completion."""
    registry.sync_active_models()
    site_storage.download_path(run.directory)
    active, imported_directory = (
        registry.get_active_version(run.kind),
        None if run.minutes else run.directory / retrain.MODEL_DIRECTORY,
    )
    if active and run.minutes:
        selection.load_method(run.method, active.directory, 1)
    fingerprints = examples.read_fingerprints(active.directory if active else None) | examples.read_fingerprints(
        imported_directory
    )
    selected = examples.collect_examples(run.method.role, fingerprints)
    if run.minutes and not active and TRAINING_SPECS[run.kind].is_first_model_trained_on_all:
        selected = [replace(example, split=TRAIN) for example in examples.get_newest_examples(run.method.role)]
    training = [example for example in selected if example.split == TRAIN and run.minutes]
    held_out = [example for example in selected if example.split == TEST]
    if run.minutes and not training:
        raise EngineError(_("No verified photo is left to train on."))
    shutil.rmtree(run.directory / retrain.SNAPSHOT_DIRECTORY, ignore_errors=True)
    snapshot.write_snapshot(training + held_out, run.method.role, run.directory / retrain.SNAPSHOT_DIRECTORY, progress)
    fingerprints = fingerprints.union(*(example.fingerprints for example in training))
    write_atomically(run.directory / examples.FINGERPRINTS_FILE, json.dumps(sorted(fingerprints)).encode())
    run.rival, run.curve = registry.get_version_name(registry.get_active_directory(run.kind)), []
    run.trained_on, run.held_out = len(training), len(held_out)
    run.save(update_fields=["rival", "curve", "trained_on", "held_out"])
    request = retrain.TrainingRequest(run.kind, run.minutes, str(get_models_directory()), active.name if active else "")
    write_atomically(run.directory / retrain.REQUEST_FILE, json.dumps(asdict(request)).encode())


def _read_curve(path: Path) -> list[list[Any]]:
    """Returns the downsampled progress points, without those that a killed attempt wrote after its last checkpoint."""
    points: list[list[Any]] = []
    for line in path.read_text().splitlines() if path.exists() else []:
        with suppress(ValueError):  # a partially written line
            point = json.loads(line)
            while points and points[-1][0] > point[0]:
                points.pop()
            points.append(point)
    step = len(points) // MAX_CURVE_POINTS + 1
    return [point for index, point in enumerate(reversed(points)) if index % step == 0 or point[3] is not None][::-1]


def _save_progress(run: TrainingRun) -> None:
    curve, log = (
        _read_curve(run.directory / retrain.PROGRESS_FILE),
        (run.directory / LOG_FILE).read_text(errors="replace")[-MAX_LOG_CHARACTERS:],
    )
    if (curve, log) != (run.curve, run.log):
        run.curve, run.log = curve, log
        run.save(update_fields=["curve", "log"])


def _run_training_process(run: TrainingRun, progress: Callable[[int, int], None]) -> int:
    """Returns the process's exit status. It exits when its stdin closes, so it cannot outlive this process."""
    command = [sys.executable, "-P", "-m", retrain.__name__, str(run.directory)]
    env = os.environ | {"OMP_WAIT_POLICY": "PASSIVE"}  # torch's threads must not busy-wait on shared cores
    with (
        (run.directory / LOG_FILE).open("ab") as log,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log, env=env, process_group=0) as process,
    ):
        if os.name == "posix":
            os.setpriority(os.PRIO_PROCESS, process.pid, TRAINING_NICENESS)
        while True:
            with suppress(subprocess.TimeoutExpired):
                process.wait(POLL_SECONDS)
            progress(round(100 * run.progress_ratio), 100)
            _save_progress(run)
            if process.returncode is not None:
                return process.returncode


def get_gallery_image_path(run_id: int, name: str) -> str:
    return f"runs/{run_id}/{name}.jpg"


def _save_gallery(run: TrainingRun, report: dict[str, Any], group: str) -> dict[str, Any]:
    items = []
    for number, (path, box, label, before, after) in enumerate(report[group][:MAX_GALLERY_IMAGES]):
        name, picture = f"{group}-{number}", thumbnails.encode_plate_crop(Picture.from_path(Path(path)), Box(*box))
        site_storage.save_file(get_gallery_image_path(run.pk, name), picture)
        items.append({"picture": name, "label": label.replace("/", ""), "before": before, "after": after})
    return {"count": len(report[group]), "shown": items}


def _finalise_run(run: TrainingRun, job: Job) -> None:
    report, model = (
        json.loads((run.directory / retrain.COMPARISON_FILE).read_bytes()),
        run.directory / retrain.MODEL_DIRECTORY,
    )
    shutil.copy(run.directory / examples.FINGERPRINTS_FILE, model)
    write_checksums(model)
    run.finding = report.pop("finding")
    run.report = report | {group: _save_gallery(run, report, group) for group in ("fixed", "broken")}
    run.version = registry.register_model(model, run.rival if run.minutes else "")
    registry.verify_model(run.version)
    with jobs.complete_job(job):
        locks.lock_models()
        run.save(update_fields=["finding", "report", "version"])
        run.refresh_from_db(fields=["should_activate"])  # `anpr train --wait --activate` can set it during the run
        is_approved = run.finding == Finding.FIRST or (run.is_better and not SiteSettings.get_current().approve_models)
        # If another model was activated during the run, the comparison used an outdated baseline.
        has_same_baseline = run.rival == registry.get_version_name(registry.get_active_directory(run.kind))
        if run.should_activate or (is_approved and has_same_baseline):
            registry.set_active_version(run.kind, run.version)
    site_storage.delete_path(run.directory)


def run_training_job(job: Job) -> None:
    run, progress = TrainingRun.objects.get(job=job), jobs.create_progress_reporter(job)
    if not (run.directory / retrain.REQUEST_FILE).exists():
        try:
            _prepare_run(run, progress)
        except EngineError as error:
            jobs.fail_job(job, str(error))
            return
    (error_path := run.directory / retrain.ERROR_FILE).unlink(missing_ok=True)
    status = 0 if (run.directory / retrain.COMPARISON_FILE).exists() else _run_training_process(run, progress)
    if error_path.exists():
        jobs.fail_job(job, error_path.read_text(encoding="utf-8"))
    elif status < 0:
        jobs.release_job(job, _("The training process was killed, perhaps for lack of memory."))
    elif status:
        jobs.fail_job(job, _("The training process failed. Its log says why."))
    else:
        _finalise_run(run, job)
