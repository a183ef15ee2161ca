import signal
from uuid import uuid4

import pytest
from django.contrib.admin.models import LogEntry
from django.utils import timezone

from annotation.formats.records import PLATE, BoxLabel
from annotation.labels import editing, label_storage
from annotation.models import Origin, State, TrainingRun
from annotation.retraining.run_execution import get_gallery_image_path
from annotation.transfers import transfer_jobs
from anpr_site.maintenance import node_sync
from anpr_site.maintenance.models import Retention
from anpr_site.settings import s3_settings
from recognition import registry
from recognition.accounts.models import ApiKey
from recognition.cameras import videos
from recognition.entries import manual_entries
from recognition.infrastructure.storage import site_storage
from recognition.models import Camera, Feed, Job, PendingImport, PlateList, Registration, TakenFile
from recognition.register import operations
from recognition.review import verdicts
from recognition.webhooks.models import Webhook
from tests.support import buckets, models, photos
from tests.support.executables import require_executable
from tests.support.maintenance import FIRST_PLATE, SECOND_PLATE, run_jobs
from tests.support.webhooks import ALL_EVENT_FLAGS


@pytest.fixture(autouse=True)
def isolated_process_state(settings, tmp_path):
    """Isolates the data directory, secret key and SIGTERM handler, which in-process commands modify."""
    settings.DATA_DIR, settings.SECRET_KEY = tmp_path, settings.SECRET_KEY
    handler = signal.getsignal(signal.SIGTERM)
    yield
    signal.signal(signal.SIGTERM, handler)


@pytest.fixture(scope="session")
def s3_url(tmp_path_factory):
    with buckets.run_s3_server(require_executable("weed"), tmp_path_factory.mktemp("s3")) as url:
        yield url


@pytest.fixture
def bucket_environment(s3_url):
    return {"ANPR_S3_URL": f"{s3_url}/{uuid4().hex}", **buckets.S3_CREDENTIALS}


@pytest.fixture
def use_bucket(settings, bucket_environment):
    def use_bucket():
        settings.BUCKET = s3_settings.parse_s3_options(bucket_environment)
        backend = {"BACKEND": "recognition.infrastructure.s3_storage.BucketStorage", "OPTIONS": settings.BUCKET}
        settings.STORAGES = settings.STORAGES | {"default": backend}

    return use_bucket


@pytest.fixture(params=["folder", "bucket"])
def storage_backend(request, db):
    if request.param == "bucket":
        request.getfixturevalue("use_bucket")()
        node_sync.sync_secret_key()


@pytest.fixture
def populated_site(read_photo, log_in, tmp_path):
    """An administrator's client for a site with two vehicles and data for every feature."""
    client = log_in()
    user, gate = client.user, Camera.objects.create(name="ཕུན་ཚོགས་ 'North'", direction="in")
    client.post("/login/", {"username": "nobody", "password": "wrong"})
    ApiKey(name="camera", camera=gate).issue_secret()
    Feed.objects.create(camera=gate, kind="folder", is_on=False, standing=[[FIRST_PLATE, True, [1, 2, 3, 4]]])
    TakenFile.objects.create(camera=gate, mark="a")
    Retention.objects.create(pk=1, gigabytes=2.5)
    watch = PlateList.objects.create(name="Watch")
    operations.add_plates(watch, [FIRST_PLATE, SECOND_PLATE], "Seen with bp-1-a1234\t\\N\n", user)
    hook = Webhook.objects.create(name="All", url="http://127.0.0.1/never-sent", **ALL_EVENT_FLAGS)
    hook.cameras.add(gate), hook.lists.add(watch)
    for text in (FIRST_PLATE, SECOND_PLATE):
        (vehicle := Registration(text=text, owner="Depot", valid_from=timezone.localdate())).clean()
        operations.save_vehicle(vehicle, user)
    PendingImport.objects.create(user=user, name="register.csv", content=b"plate\n\0\xff" + FIRST_PLATE.encode())
    LogEntry.objects.log_actions(user.pk, [Registration.objects.get(text=FIRST_PLATE)], 1)

    for printed, text in (("BP-1-A1234", FIRST_PLATE), ("BT-2-B5678", SECOND_PLATE)):
        photo = read_photo(photos.render_jpeg(printed), camera=gate.name, name=f"gate-{printed}.jpg")
        reading = verdicts.submit_verdict(photo.readings.get().pk, "plate", text, user, None)
        copy = editing.copy_from_gate(photo, user)
        with label_storage.lock_annotation(copy) as current:
            content = label_storage.AnnotationContent(
                [BoxLabel(PLATE, reading.plate, text)], frozenset([PLATE]), State.VERIFIED
            )
            label_storage.store_annotation(copy, current, content, Origin.PERSON, user)
        client.get(f"/history/?plate={text}"), client.get(f"/photos/{photo.pk}/preview.jpg").getvalue()
    manual_entries.create_entry(gate, "out", "BG3C9012", timezone.now(), user, "Towing BP 1 A1234")
    transfer_jobs.start_export(None, "truth", user)
    run_jobs()

    version = registry.register_model(models.make_reader_model(tmp_path / "own model"), "")
    registry.activate_model("reader", version)
    examples = [
        {"picture": f"fixed-{text}", "label": text, "before": "", "after": text} for text in (FIRST_PLATE, SECOND_PLATE)
    ]
    report = {"fixed": {"count": 2, "shown": examples}, "broken": {"count": 0, "shown": []}}
    job = Job.objects.create(kind="train", state="done")
    run = TrainingRun.objects.create(kind="reader", job=job, minutes=1, version=version, report=report)
    for example in examples:
        site_storage.save_file(get_gallery_image_path(run.pk, example["picture"]), example["label"].encode())
    videos.receive_chunk(videos.create_upload(f"{FIRST_PLATE}.mp4", 5, gate.name, user), 0, b"video")
    return client
