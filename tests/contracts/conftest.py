"""Fixtures of the contract tests. Only this file imports internal names, so only it changes when they do.

The tests use HTTP, the command line, model labels, column names and files. A snapshot may grow, but every value in it
is a released contract. `UPDATE_SNAPSHOTS=1 pytest tests/contracts` rewrites the snapshots.
"""

import json
import os
import shutil
from io import StringIO
from pathlib import Path
from pkgutil import resolve_name
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.core import serializers
from django.core.cache import cache
from django.core.management import call_command
from django.test import Client, TestCase

from anpr_site.maintenance import first_run
from recognition import jobs, registry
from recognition.catalog import methods
from recognition.datasets.labelled_photos import load_labelled_photos as load_labelled_photos
from recognition.datasets.training_plan import TrainingPlan
from recognition.infrastructure.broker import Queue
from recognition.infrastructure.celery_app import app
from recognition.photos.processing import run_job
from recognition.webhooks import dispatcher
from tests.contracts.sample_site import create_row, get_rows, populate_site
from tests.support import clips, photos
from tests.support.receivers import WebhookServer

SNAPSHOT_DIRECTORY = Path(__file__).with_name("snapshots")


def run_queued_jobs():
    for job in get_rows("recognition.Job", state="queued"):
        if job["kind"] == "read":
            run_job(job["id"], registry.get_engine(), "tests")
        else:
            jobs.execute_job(job["id"], "tests")


def send_deliveries():
    for receiver in get_rows("webhooks.Receiver"):
        while dispatcher.send_next_delivery(receiver["id"]):
            pass


def run_command(*arguments, stdout=None):
    stdout = stdout or StringIO()
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(first_run, "prepare_site", lambda: None)  # migrations cannot run in a test's transaction
        call_command(*map(str, arguments), stdout=stdout)
    return stdout.getvalue()


def resume_training(kind, run_directory, start_directory):
    """Runs the trainer as a run's process does, for 0.001 minutes. Returns its (done, steps, loss, score) reports."""
    reports = []
    labelled_photos = load_labelled_photos([run_directory / "snapshot"])
    plan = TrainingPlan(
        labelled_photos, run_directory / "model", 0.001, reports.append, start_directory, is_adapting=True
    )
    resolve_name(methods.TRAINING_SPECS[kind].trainer)(plan)
    return reports


@pytest.fixture
def webhook_server():
    """A loopback server. `get_events` returns the JSON bodies that it has received."""
    server = WebhookServer()
    yield SimpleNamespace(url=server.url, get_events=lambda: server.events)
    server.stop()


@pytest.fixture
def internals(db):
    """The operations that have no in-process public interface."""
    cache.clear()
    return SimpleNamespace(
        run_queued_jobs=run_queued_jobs,
        send_deliveries=send_deliveries,
        run_command=run_command,
        resume_training=resume_training,
        get_setup_path=first_run.get_setup_path,
        celery_app=app,
        queue_names=[queue.value for queue in Queue],
        catalog_path=Path(methods.__file__),
        render_jpeg=photos.render_jpeg,
        write_video=lambda path, text: clips.write_clip(path, clips.render_passage(text, 0.6)),
    )


@pytest.fixture
def create_client(db):
    def create_client(role):
        users = apps.get_model("anpr_site.User").objects
        user = users.filter(username=role).first() or create_row("anpr_site.User", username=role, role=role)
        client = Client()
        client.force_login(user, backend="django.contrib.auth.backends.ModelBackend")
        return client

    return create_client


@pytest.fixture(scope="session")
def site_cache(tmp_path_factory):
    return SimpleNamespace(directory=tmp_path_factory.mktemp("contracts"), rows=None, ids=None)


@pytest.fixture
def sample_site(internals, create_client, site_cache, settings, tmp_path):
    """A site on which every feature has been used. It is populated once, and copied for each later test."""
    settings.MEDIA_ROOT = tmp_path / "media"
    if site_cache.rows is None:
        with TestCase.captureOnCommitCallbacks(execute=True):
            site_cache.ids = populate_site(create_client("administrator"), internals, tmp_path)
        shutil.copytree(settings.MEDIA_ROOT, site_cache.directory / "media")
        labels = ["anpr_site", "recognition", "webhooks", "annotation", "carpark", "keeping"]
        models = [model for label in labels for model in apps.get_app_config(label).get_models()]
        rows = [row for model in models if not model._meta.proxy for row in model._base_manager.all()]
        site_cache.rows = serializers.serialize("json", rows)
    else:
        shutil.copytree(site_cache.directory / "media", settings.MEDIA_ROOT, dirs_exist_ok=True)
        for row in serializers.deserialize("json", site_cache.rows):
            row.save()
    return SimpleNamespace(client=create_client("administrator"), **site_cache.ids)


def flatten_json(value, path=""):
    """Returns a "path = value" string for each leaf. Lists are leaves."""
    if isinstance(value, dict) and value:
        return {line for key, child in value.items() for line in flatten_json(child, f"{path} > {key}")}
    return {f"{path} = {json.dumps(value, sort_keys=True)}"}


@pytest.fixture
def assert_snapshot():
    def assert_snapshot(name, actual):
        """Asserts that the dict `actual` has every key of snapshots/`name`.json, with the same value."""
        path = SNAPSHOT_DIRECTORY / f"{name}.json"
        if os.environ.get("UPDATE_SNAPSHOTS"):
            lines = [f"{json.dumps(key)}: {json.dumps(actual[key], sort_keys=True)}" for key in sorted(actual)]
            path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
        expected_lines, actual_lines = flatten_json(json.loads(path.read_text())), flatten_json(actual)
        missing_lines = sorted(expected_lines - actual_lines)
        assert not missing_lines, "\n".join(
            ["Expected:", *missing_lines[:30], "Not in the snapshot:", *sorted(actual_lines - expected_lines)[:30]]
        )

    return assert_snapshot
