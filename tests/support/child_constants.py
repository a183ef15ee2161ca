"""Smaller values of workload constants, for the tests' process and every Python process that it starts."""

import json
import os
from pathlib import Path

from anpr_site.workers.worker_process import BACKGROUND_NICENESS

HOOK_DIRECTORY = Path(__file__).with_name("child_hooks")
# Attribute values by module. Only amounts of work belong here, never a threshold or a rule.
OVERRIDES = {
    "recognition.training.comparison_samples": {"PLATE_COUNT": 16, "CAR_COUNT": 10, "MAX_COPIES_PER_PLATE": 2},
    # At the lowest priority, training would get no CPU time beside parallel tests.
    "annotation.retraining.run_execution": {"TRAINING_NICENESS": os.nice(0) + BACKGROUND_NICENESS},
}
CHILD_ONLY_OVERRIDES = {
    "anpr_site.cli.demo_data": {"DAY_COUNT": 3, "STAFF_COUNT": 7},
    "django.contrib.auth.hashers": {"PBKDF2PasswordHasher.iterations": 1000},
    "recognition.training.loop": {"MIN_CHECKPOINT_COUNT": 3},
    "recognition.training.quantisation": {"CALIBRATION_PHOTO_COUNT": 8},
    "recognition.training.trainers": {"READER_BATCH_SIZE": 16, "VALIDATION_PLATE_COUNT": 2},
}


def override_constants(monkeypatch):
    monkeypatch.setenv("ANPR_TEST_CONSTANTS", json.dumps(OVERRIDES | CHILD_ONLY_OVERRIDES))
    monkeypatch.setenv("PYTHONPATH", str(HOOK_DIRECTORY), prepend=os.pathsep)
    for module_name, values in OVERRIDES.items():
        for path, value in values.items():
            monkeypatch.setattr(f"{module_name}.{path}", value)
