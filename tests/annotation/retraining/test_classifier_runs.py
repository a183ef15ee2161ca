from annotation.formats.records import VEHICLE, BoxLabel
from annotation.labels import label_storage
from annotation.models import Origin, State, TrainingRun
from annotation.retraining import examples, runs
from recognition import jobs, registry
from recognition.engine.model_directory import read_manifest
from recognition.engine.vehicle_classifier import SHIPPED_CLASSIFIER_DIRECTORY
from recognition.entries import observations
from recognition.photos import ingestion
from tests.support import photos

PHOTO_SIZE = 320, 200


def annotate_vehicle(seed, vehicle_type, state=State.VERIFIED):
    data = photos.encode_image(photos.render_car(seed=seed, size=PHOTO_SIZE))
    photo, _ = ingestion.ingest_photo(data, f"{seed}.jpg", purpose="training")
    box_label = BoxLabel(VEHICLE, photos.render_car_scene(seed=seed, size=PHOTO_SIZE).vehicle, "", vehicle_type)
    content = label_storage.AnnotationContent([box_label], frozenset([VEHICLE]), state)
    with label_storage.lock_annotation(photo) as current:
        label_storage.store_annotation(photo, current, content, Origin.PERSON, None)


def test_examples_are_verified_attributes_and_recent_unlabelled_vehicles(read_photo):
    read_photo()
    annotate_vehicle(0, "bus")
    annotate_vehicle(1, "")
    annotate_vehicle(2, "truck", State.DRAFT)
    assert examples.count_examples("classifier") == 1
    assert [item.box_labels[0].vehicle_type for item in examples.collect_examples("classifier", set())] == ["bus", ""]


def test_current_corrections_of_entry_are_one_example(read_photo, reviewer_user):
    entry = read_photo().readings.get().entry
    for vehicle_type, colour in [("bus", "green"), ("truck", ""), ("", "orange")]:
        observations.correct_vehicle(entry.pk, vehicle_type, colour, reviewer_user)
    observations.undo_observation(entry.pk, observations.list_observations(entry).last().pk, reviewer_user)
    [example] = examples.collect_examples("classifier", set())
    assert [box_label.attributes for box_label in example.box_labels] == [
        {"vehicle_type": "truck", "vehicle_colour": "green"},
        {"text": "BP1A1234"},
    ]
    assert examples.count_examples("classifier") == 1


def test_run_produces_classifier_that_engine_loads(db, log_in, django_capture_on_commit_callbacks):
    client = log_in()
    assert "It needs 40 vehicles with a type or colour, and has 0." in client.get("/admin/models/").text
    for seed in range(40):
        annotate_vehicle(seed, "three_wheeler")
    jobs.execute_job(runs.start_run("classifier", 0.02).job_id, "tests")
    run = TrainingRun.objects.get()
    assert (run.job.state, run.trained_on, run.held_out) == ("done", 32, 8), run.log
    assert "Held-out vehicles with the right type" in client.get(run.get_absolute_url()).text
    manifest, shipped = read_manifest(run.version.directory), read_manifest(SHIPPED_CLASSIFIER_DIRECTORY)
    assert manifest["min_probabilities"] == shipped["min_probabilities"]
    assert manifest["sha256"] != shipped["sha256"]
    with django_capture_on_commit_callbacks(execute=True):
        registry.activate_model("classifier", run.version)
        registry.publish_active_models()
    assert registry.get_engine().classifier.version == run.version.name
