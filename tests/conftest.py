import os
import shutil

import pytest
from hypothesis import settings as hypothesis_settings

from recognition.accounts.roles import Role
from recognition.engine.pipeline import Engine
from recognition.engine.runtime import count_usable_cores
from recognition.infrastructure.broker import prepare_broker
from recognition.infrastructure.celery_app import app as celery_app
from recognition.models import Job
from recognition.photos import ingestion
from recognition.photos.processing import run_job
from tests.support import child_constants, clips, photos, servers
from tests.support.datasets import make_directory, run_anpr  # noqa: F401
from tests.support.executables import require_executable
from tests.support.readings import record_reading, reviewer_user, submit_verdict  # noqa: F401
from tests.support.region_files import regions_directory  # noqa: F401
from tests.support.webhooks import all_events_webhook, create_plate_list, webhook_receiver  # noqa: F401

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
hypothesis_settings.load_profile("seeded")

MAX_WORKER_COUNT = 8  # each may run a whole site and a browser
# Files whose tests use these fixtures start servers, and take longest.
SLOW_FIXTURES = {"browser", "large_site", "small_site", "site", "uninitialised_site"}


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than the cores, because the tests of servers often wait."""
    return min(count_usable_cores() + 1, MAX_WORKER_COUNT)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Runs the slow files first, so that parallel workers finish together."""
    slow_paths = {item.path for item in items if SLOW_FIXTURES.intersection(item.fixturenames)}
    items.sort(key=lambda item: item.path not in slow_paths)


def pytest_runtest_setup(item):
    if item.get_closest_marker("shared") and not photos.SHARED_DIRECTORY.is_dir():
        pytest.skip("the outside test files are not here")
    if item.get_closest_marker("gpu") and not shutil.which("nvidia-smi"):
        pytest.skip("no NVIDIA GPU")


@pytest.fixture(scope="session", autouse=True)
def reduced_workloads():
    with pytest.MonkeyPatch.context() as monkeypatch:
        child_constants.override_constants(monkeypatch)
        yield


@pytest.fixture(scope="session", autouse=True)
def prepared_broker():
    if os.environ.get("REDIS_URL"):  # parallel workers share that database
        celery_app.conf.broker_transport_options["global_keyprefix"] = os.environ.get("PYTEST_XDIST_WORKER", "")
    prepare_broker()


@pytest.fixture(autouse=True)
def media_directory(settings, tmp_path):
    settings.MEDIA_ROOT = tmp_path / "media"
    return settings.MEDIA_ROOT


@pytest.fixture(scope="session")
def engine():
    return Engine.load_shipped(threads=1)


@pytest.fixture
def run_read_jobs(db, engine):
    """A function that runs all queued photo jobs in this process."""

    def run_read_jobs():
        for job in Job.objects.filter(state=Job.State.QUEUED).order_by("pk"):
            run_job(job.pk, engine, "tests")

    return run_read_jobs


@pytest.fixture
def read_photo(run_read_jobs):
    """A function that ingests and processes a photo, and returns it."""

    def read_photo(data=None, **details):
        photo, _ = ingestion.ingest_photo(data or photos.render_jpeg(), details.pop("name", "car.jpg"), **details)
        run_read_jobs()
        photo.refresh_from_db()
        return photo

    return read_photo


@pytest.fixture
def log_in(client, django_user_model):
    """A function that returns the test client, authenticated with a role."""

    def log_in(role=Role.ADMINISTRATOR, name=None):
        client.user, _ = django_user_model.objects.get_or_create(username=name or role, role=role)
        client.force_login(client.user, backend="django.contrib.auth.backends.ModelBackend")
        return client

    return log_in


@pytest.fixture
def site(tmp_path):
    with servers.create_site(tmp_path) as site:
        yield site


@pytest.fixture
def uninitialised_site(tmp_path):
    with servers.create_site(tmp_path, use_template=False) as site:
        yield site


@pytest.fixture
def redis_server():
    require_executable("redis-server")
    with servers.run_redis() as redis:
        yield redis


@pytest.fixture
def rtsp_server(tmp_path):
    with clips.run_rtsp_server(require_executable("mediamtx"), tmp_path) as server:
        yield server


@pytest.fixture
def idle_clip(tmp_path):
    return clips.write_clip(tmp_path / "idle.mp4", clips.repeat_frame(seconds=0.2))


@pytest.fixture
def snapshot_camera():
    with clips.run_snapshot_camera() as camera:
        yield camera
