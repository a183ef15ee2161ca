import shutil
from datetime import timedelta
from io import BytesIO
from random import Random

import pytest
from django.utils import timezone
from django.utils.html import escape
from hypothesis import given
from hypothesis import strategies as st

from annotation.formats.records import PLATE, TEST, TRAIN, BoxLabel
from annotation.labels import label_storage
from annotation.models import Origin, State, TrainingRun
from annotation.retraining import bundles, examples, runs
from annotation.retraining.training_example import TrainingExample
from recognition import jobs, registry
from recognition.accounts.roles import Role
from recognition.datasets import labelled_photos
from recognition.engine.geometry import Box
from recognition.engine.model_directory import read_manifest, write_manifest
from recognition.engine.runtime import NETWORK_FILE, SHIPPED_MODELS_DIRECTORY
from recognition.models import Job, ModelVersion, Photo, SiteSettings
from recognition.photos import ingestion
from recognition.review import verdicts
from recognition.synthesis import plate_numbers
from recognition.training import retrain
from tests.support import models, photos
from tests.support.models import zip_directory

PHOTO_SIZE = 480, 300


def create_annotated_photos(count, get_label_text=plate_numbers.remove_separators, state=State.VERIFIED):
    rng = Random(count)
    for seed in range(count):
        printed = plate_numbers.fill_mask(rng, "BP-1-@####")
        data = photos.encode_image(photos.render_car(printed, seed, PHOTO_SIZE))
        photo, _ = ingestion.ingest_photo(data, f"{seed}.jpg", purpose="training")
        box_labels = [
            BoxLabel(PLATE, photos.render_car_scene(printed, seed, PHOTO_SIZE).plate, get_label_text(printed))
        ]
        with label_storage.lock_annotation(photo) as current:
            label_storage.store_annotation(
                photo,
                current,
                label_storage.AnnotationContent(box_labels, frozenset([PLATE]), state),
                Origin.PERSON,
                None,
            )


def execute_run(run):
    jobs.execute_job(run.job_id, "tests")
    return TrainingRun.objects.get(pk=run.pk)


@pytest.fixture
def register_version(db, tmp_path):
    return lambda note: registry.register_model(models.make_reader_model(tmp_path / note), "")


@pytest.fixture
def commit_callbacks(django_capture_on_commit_callbacks):
    return lambda: django_capture_on_commit_callbacks(execute=True)


def test_examples_include_only_verified_or_reviewed_labels(read_photo, log_in):
    create_annotated_photos(3)
    create_annotated_photos(2, state=State.DRAFT)
    reading = read_photo().readings.get()
    assert (examples.count_examples("reader"), examples.count_examples("detector")) == (3, 3)
    user = log_in().user
    reading = verdicts.submit_verdict(reading.pk, "plate", "BT2B5678", user, None)
    assert (examples.count_examples("reader"), examples.count_examples("detector")) == (4, 3)
    assert examples.collect_examples("reader", set())[0].box_labels[0].text == "BT2B5678"
    verdicts.undo_verdict(reading.pk, user, reading.verdict_id)
    assert examples.count_examples("reader") == 3


@given(
    st.lists(st.tuples(st.integers(0, 9), st.lists(st.sampled_from("ABCDEFO0"), max_size=2), st.booleans())),
    st.integers(0, 4),
)
def test_held_out_split_is_disjoint_from_training_data(rows, inherited):
    candidates = [
        TrainingExample(
            Photo(sha256=str(photo)),
            [BoxLabel(PLATE, Box(0, 0, 1, 1), text) for text in texts],
            frozenset([PLATE]),
            TEST if is_test else TRAIN,
            None,
        )
        for photo, texts, is_test in rows
    ]
    selected = examples.assign_splits(
        candidates[inherited:], set().union(*(item.fingerprints for item in candidates[:inherited]))
    )

    def collect_identifiers(group):
        return {
            identifier
            for item in group
            for identifier in (
                item.photo.sha256,
                *(f"plate {labelled_photos.get_plate_key(m.text)}" for m in item.box_labels),
            )
        }

    train_identifiers = collect_identifiers(candidates[:inherited]) | collect_identifiers(
        item for item in selected if item.split == TRAIN
    )
    assert not train_identifiers & collect_identifiers(item for item in selected if item.split == TEST)


def test_models_page_lists_unmet_requirements(db, log_in, monkeypatch):
    create_annotated_photos(3)
    monkeypatch.setattr(runs, "has_torch", lambda: False)
    client = log_in()
    page = client.get("/admin/recognition/modelversion/", follow=True).text
    assert "It needs 40 different plates with their text, and has 3." in page
    assert "It needs the training extra." in page
    assert ">Retrain<" not in page
    assert "and has 3" in client.post("/admin/models/reader/retrain/", {"minutes": 5}, follow=True).text
    assert not TrainingRun.objects.exists()
    jobs.record_heartbeat("elsewhere", "", can_train=True)
    assert "training extra" not in client.get("/admin/models/").text
    assert log_in(Role.REVIEWER).get("/admin/models/").status_code == 403


def test_contradicting_labels_do_not_activate_new_model(db, log_in):
    create_annotated_photos(40, lambda printed: plate_numbers.remove_separators(printed)[::-1])
    run = runs.start_run("reader", 0.02)
    with pytest.raises(runs.RetrainingError):
        runs.start_run("reader", 1)
    assert runs.get_unfinished_runs("reader").get() == run
    run = execute_run(run)
    assert (run.job.state, run.finding, run.trained_on, run.held_out) == ("done", "labels_doubted", 32, 8), run.log
    assert not registry.get_active_version("reader")
    assert len(examples.read_fingerprints(run.version.directory)) == 2 * 32
    assert sum(read_manifest(run.version.directory)["habits"]["patterns"].values()) == 32
    assert not run.directory.exists()
    assert escape(run.get_finding_display()) in log_in().get(run.get_absolute_url()).text
    assert (runs.TrainingDataStatus.from_kind("reader").new_count, execute_run(run).job.attempts) == (
        0,
        1,
    )  # a redelivered message starts nothing


def test_cancelled_run_retains_snapshot_until_expiry(db, log_in, monkeypatch):
    create_annotated_photos(40)
    client, run = log_in(), runs.start_run("reader", 5)
    monkeypatch.setattr(
        "annotation.retraining.run_execution._save_progress",
        lambda run: client.post(f"{run.get_absolute_url()}cancel/"),
    )
    run = execute_run(run)
    assert "It was cancelled." in client.get(run.get_absolute_url()).text
    assert len(labelled_photos.load_labelled_photos([run.directory / retrain.SNAPSHOT_DIRECTORY])) == 40
    client.post(f"{run.get_absolute_url()}resume/")
    assert runs.get_unfinished_runs("reader").get() == run
    runs.prune_run_directories()
    assert run.directory.exists()
    Job.objects.update(state="failed", touched_at=timezone.now() - timedelta(days=8))
    runs.prune_run_directories()
    assert not run.directory.exists()


def test_schedule_starts_one_run_at_new_example_threshold(db):
    create_annotated_photos(40)
    hour = timezone.localtime().hour
    for changes in ({}, {"retrain_hour": hour}, {"retrain_hour": (hour + 2) % 24, "retrain_after": 40}):
        SiteSettings.objects.update_or_create(pk=1, defaults=changes)
        runs.start_scheduled_runs()
    assert not TrainingRun.objects.exists()
    SiteSettings.objects.update(retrain_hour=timezone.localtime().hour)
    for _ in range(2):
        runs.start_scheduled_runs()
        Job.objects.update(state="failed")
    assert sorted(TrainingRun.objects.values_list("kind", "minutes")) == [("detector", 15), ("reader", 15)]


def test_rollback_activates_previous_versions_in_order(register_version, log_in, commit_callbacks):
    client, shipped = log_in(), registry.get_engine().reader.version
    first, second = register_version("first"), register_version("second")

    def activate_and_get_version(name, **form):
        with commit_callbacks():
            client.post("/admin/models/reader/live/", {"version": name, **form})
        return registry.get_engine().reader.version

    assert [activate_and_get_version(first.name), activate_and_get_version(second.name)] == [first.name, second.name]
    assert f"Roll back to {first}" in client.get("/admin/models/").text
    assert [activate_and_get_version(first.name, rollback="") for _ in range(2)] == [first.name] * 2
    assert f"Roll back to {shipped}" in client.get("/admin/models/").text
    assert activate_and_get_version("", rollback="") == shipped


def test_corrupt_active_model_falls_back_to_shipped_model(register_version, log_in, commit_callbacks):
    active, other = register_version("live"), register_version("other")
    with commit_callbacks():
        registry.activate_model("reader", active)
    for item in (active, other):
        (item.directory / NETWORK_FILE).write_bytes(b"")
    assert registry.get_engine().reader.version == registry.get_version_name(SHIPPED_MODELS_DIRECTORY / "reader")
    page = log_in().post("/admin/models/reader/live/", {"version": other.name}, follow=True).text
    assert f"The model {active} cannot be used. Its model.onnx is missing or damaged." in page
    assert registry.get_active_version("reader") == active


def test_active_model_is_rehashed_only_after_file_change(register_version, monkeypatch):
    registry.activate_model("reader", active := register_version("live"))
    hashed, verify = [], registry.verify_checksums
    monkeypatch.setattr(registry, "CHECKSUM_CACHE_SECONDS", float("inf"))
    monkeypatch.setattr(registry, "verify_checksums", lambda directory: hashed.append(directory) or verify(directory))
    assert (registry.find_corrupt_models(), registry.find_corrupt_models(), len(hashed)) == ([], [], 1)
    (active.directory / NETWORK_FILE).write_bytes(b"")
    assert [item for item, _reason in registry.find_corrupt_models()] == [active]


def test_imported_bundle_is_compared_with_baseline(register_version, log_in):
    client, exported = log_in(), register_version("theirs")
    file = BytesIO(client.get(f"/admin/models/{exported}.zip").getvalue())
    file.name = "model.zip"
    assert "already has" in client.post("/admin/models/bring/", {"model": file}, follow=True).text
    shutil.rmtree(exported.directory)
    exported.delete()
    file.seek(0)
    client.post("/admin/models/bring/", {"model": file})
    run = execute_run(TrainingRun.objects.get())
    assert (run.finding, run.version.name, run.version.is_active) == ("too_few", exported.name, False), run.log
    assert "Put it live anyway" in client.get(run.get_absolute_url()).text


@pytest.mark.parametrize("requires_approval", [False, True])
def test_better_model_is_activated_unless_approval_is_required(
    register_version, tmp_path, log_in, requires_approval, commit_callbacks
):
    create_annotated_photos(25)
    SiteSettings.objects.update_or_create(pk=1, defaults={"approve_models": requires_approval})
    registry.activate_model(
        "reader", registry.register_model(models.make_reader_model(tmp_path / "poor", suppressed_characters="BP1"), "")
    )
    with commit_callbacks():
        run = execute_run(
            bundles.import_bundle(
                zip_directory(models.make_reader_model(tmp_path / "good"), "in a folder/"), log_in().user
            )
        )
    assert (run.finding, run.version.is_active) == ("better", not requires_approval), run.log
    page = log_in().get(run.get_absolute_url()).text
    assert "Worn copies of them read whole" in page
    assert f"Plates fixed: {run.report['fixed']['count']}" in page
    assert log_in().get(f"{run.get_absolute_url()}fixed-0.jpg").status_code == 200


@pytest.mark.parametrize(
    ("corrupt", "expected_message"),
    [
        (lambda directory: (directory / NETWORK_FILE).write_bytes(b"other"), "model.onnx is missing or damaged"),
        (lambda directory: (directory / "manifest.json").unlink(), "not a whole model zip"),
        (lambda directory: (directory / "manifest.json").write_text("[]"), "manifest.json is missing or damaged"),
        (lambda directory: write_manifest(directory, read_manifest(directory) | {"format": 2}), "same release"),
        (lambda directory: write_manifest(directory, read_manifest(directory) | {"sha256": "../../x"}), "same release"),
        (lambda directory: write_manifest(directory, read_manifest(directory) | {"kind": ["reader"]}), "same release"),
        (lambda directory: [(directory / f"{number}.txt").touch() for number in range(20)], "at most 20 files"),
    ],
)
def test_invalid_bundle_is_rejected_with_reason(db, tmp_path, log_in, corrupt, expected_message):
    corrupt(directory := models.make_reader_model(tmp_path / "bad"))
    assert (
        expected_message in log_in().post("/admin/models/bring/", {"model": zip_directory(directory)}, follow=True).text
    )
    assert not TrainingRun.objects.exists()


def test_unloadable_imported_model_is_not_registered(db, tmp_path, log_in):
    directory = models.make_reader_model(tmp_path / "broken")
    (directory / NETWORK_FILE).write_text("no network")
    models.update_checksums(directory)
    assert execute_run(bundles.import_bundle(zip_directory(directory), log_in().user)).job.state == "failed"
    assert not ModelVersion.objects.exists()
