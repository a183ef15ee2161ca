"""Choosing, training, explaining and evaluating, as an administrator does."""

import json
import re
import shutil
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from annotation.models import Dataset
from annotation.retraining import runs
from anpr_site.cli import read_command
from recognition import jobs, registry
from recognition.accounts.roles import Role
from recognition.catalog import selection
from recognition.datasets import labelled_photos
from recognition.datasets.labelled_photos import Label
from recognition.engine.geometry import Box
from recognition.engine.model_directory import read_manifest, write_checksums
from recognition.evaluation.scorecards import PlateCounts
from recognition.methods import model_files
from recognition.models import ModelVersion, SiteSettings
from recognition.photos import ingestion
from recognition.photos.processing import run_job
from recognition.review import verdicts
from recognition.training import comparison_samples, retrain
from tests.support import photos
from tests.support.executables import require_executable
from tests.support.training_data import IMAGE_SIZE, write_labelled_directory

pytestmark = pytest.mark.django_db


def run_command(*arguments):
    stdout, errors = StringIO(), StringIO()
    call_command(*map(str, arguments), stdout=stdout, stderr=errors)
    return stdout.getvalue() + errors.getvalue()


@pytest.fixture
def commit_callbacks(django_capture_on_commit_callbacks):
    return lambda: django_capture_on_commit_callbacks(execute=True)


@pytest.fixture
def method_selector(log_in, commit_callbacks):
    def select_methods(**methods):
        client, site = log_in(), SiteSettings.get_current()
        form = {name: value for name, value in vars(site).items() if value} | methods
        with commit_callbacks():
            return client.post("/admin/recognition/sitesettings/1/change/", form)

    return select_methods


@pytest.fixture
def active_dpm(dpm_directory, tmp_path, commit_callbacks):
    write_checksums(directory := shutil.copytree(dpm_directory, tmp_path / "dpm"))
    with commit_callbacks():
        registry.activate_model("dpm", registry.register_model(directory, ""))


def train_model(kind, directory, commits):
    run_command("import", directory, "--verified")
    run = runs.start_run(kind, 0.01)
    with commits():
        jobs.execute_job(run.job_id, "tests")
    run.refresh_from_db()
    assert run.job.state == "done", run.log
    return run


@pytest.mark.parametrize("reader", ["xgboost", "tesseract"])
def test_read_command_accepts_reader_name(reader, capsys):
    require_executable("tesseract")
    assert read_command.main([str(photos.SAMPLES_DIRECTORY / "private.jpg"), "--json", "--reader", reader]) == 0
    [plate] = json.loads(capsys.readouterr().out)["plates"]
    assert (plate["display"], plate["needs_review"]) == ("BP-1-A1234", False)


def test_unavailable_method_is_rejected_with_cause(method_selector, monkeypatch, tmp_path):
    selection.load_method.cache_clear()
    monkeypatch.setenv("PATH", str(tmp_path))
    page = method_selector(detector="dpm", reader="tesseract").text
    assert "Train one with `anpr train dpm`" in page
    assert "apt install tesseract-ocr" in page
    assert (SiteSettings.get_current().detector, SiteSettings.get_current().reader) == ("neural", "neural")


def test_first_dpm_trains_on_all_photos_and_is_activated(ten_car_dataset, method_selector, commit_callbacks):
    run = train_model("dpm", ten_car_dataset, commit_callbacks)
    assert (run.finding, run.trained_on, run.held_out, run.version.is_active) == ("first", 10, 0, True)
    assert [steps for _, steps, *_ in run.curve][:2] == [1, 2]  # regardless of the time budget
    assert method_selector(detector="dpm", reader="xgboost").status_code == 302
    photo, _ = ingestion.ingest_photo(photos.render_jpeg(), "car.jpg")
    run_job(photo.jobs.get().pk, registry.get_engine(), "tests")
    reading = photo.readings.get()
    assert (reading.text, reading.doubt) == ("BP1A1234", "")
    assert re.fullmatch(f"{run.version.name} xgboost-\\w+", reading.model_version)


def test_retraining_extends_shipped_forest_and_uses_it_as_baseline(tmp_path, commit_callbacks, monkeypatch):
    monkeypatch.setattr(comparison_samples, "PLATE_COUNT", 10)  # requires running in this process
    monkeypatch.setattr(
        "annotation.retraining.run_execution._run_training_process",
        lambda run, _: retrain.execute_request(run.directory) or 0,
    )
    directory = write_labelled_directory(tmp_path / "cars", range(24))
    (directory / labelled_photos.TRUTH_FILE).write_text(
        (directory / labelled_photos.TRUTH_FILE).read_text().replace('"train"', '"test"', 4)
    )
    run = train_model("xgboost", directory, commit_callbacks)
    assert (run.trained_on, run.held_out, run.version.parent) == (
        20,
        4,
        registry.get_version_name(model_files.THESIS_MODEL_DIRECTORY),
    )
    assert read_manifest(run.version.directory)["rounds"] > read_manifest(model_files.THESIS_MODEL_DIRECTORY)["rounds"]
    measure, before, after, total = run.report["rows"][0]
    assert (measure, total, ModelVersion.objects.get().is_active) == ("read", 4, run.is_better)
    assert after >= before >= 3


def get_explanation_sections(client, reading):
    page = client.get(f"/readings/{reading.pk}/explain/").text
    return dict(re.findall(r'<section class="card" aria-label="(.*?)">(.*?)</section>', page, re.DOTALL))


def test_explain_page_renders_stages_of_every_method(read_photo, active_dpm, log_in):
    require_executable("tesseract")
    client, reading = log_in(Role.REVIEWER), read_photo().readings.get()
    verdicts.submit_verdict(reading.pk, "plate", "BP1A1284", client.user, None)
    sections = get_explanation_sections(client, reading)
    pictures = {title: html.count('src="data:image/') for title, html in sections.items()}
    assert pictures == {
        "Reader": 1,
        "XGBoost reader": 7 + 8,
        "Tesseract reader": 7 + 8,
        "Detector": 1,
        "DPM detector": 2,
    }
    assert [title for title in sections if "In use" in sections[title]] == ["Reader", "Detector"]
    assert all("BP-1-A1234" in html and "Not as reviewed" in html for html in list(sections.values())[:3])
    assert "data:" in client.get(f"/readings/{reading.pk}/explain/")["Content-Security-Policy"]
    assert log_in(Role.ANNOTATOR).get(f"/readings/{reading.pk}/explain/").status_code == 404


def test_explain_page_reports_missing_plate_model_and_file(read_photo, log_in):
    client, reading = log_in(Role.VIEWER), read_photo(photos.render_jpeg(None)).readings.get()
    sections = get_explanation_sections(client, reading)
    assert list(sections) == ["Detector", "DPM detector"]
    assert re.search("It finds no plate here|So faint a find", sections["Detector"])
    assert "anpr train dpm" in sections["DPM detector"]
    reading.photo.file.storage.delete(reading.photo.file.name)
    assert "is no longer here" in client.get(f"/readings/{reading.pk}/explain/").text


def test_equation_7_counts_false_and_missed_plates_against_photos():
    counts, label_box, other_box = PlateCounts(), Box(0, 0, 100, 40), Box(200, 0, 300, 40)
    counts.add_photo(
        [Label(label_box, "AB/10")], [(label_box, "AB1O", True), (label_box.add_margin(0.1, 0), "AB10", True)]
    )
    counts.add_photo([Label(label_box, "AB12")], [(other_box, "AB12", True)])
    for _ in range(8):
        counts.add_photo([Label(label_box)], [(label_box, "", False)])
    assert (counts.found, counts.false_plates, counts.detection_accuracy) == (9, 2, pytest.approx(0.7))
    assert (counts.with_text, counts.read, counts.read_strictly, counts.accepted_and_right) == (2, 1, 0, 1)


def test_evaluate_attributes_each_error_to_its_stage(tmp_path):
    truth = write_labelled_directory(tmp_path / "cars", range(6)) / labelled_photos.TRUTH_FILE
    rows = [json.loads(line) for line in truth.read_text().splitlines()]
    misread, longer, displaced = (row["plates"][0] for row in rows[:3])
    misread["text"], longer["text"], displaced["box"] = "X" + misread["text"][1:], longer["text"] + "7", [0, 0, 90, 30]
    truth.write_text("\n".join(map(json.dumps, rows)))
    truth.with_name("5.jpg").write_bytes(b"not a photo")
    report = json.loads(run_command("evaluate", truth.parent, "--reader", "xgboost", "--json").splitlines()[0])
    assert {name: (stage["right"], stage["of"]) for name, stage in report["stages"].items()} == {
        "vehicle_detection": (4, 5),
        "plate_localisation": (4, 5),
        "character_segmentation": (3, 4),
        "character_recognition": (2, 3),
        "end_to_end": (2, 5),
    }
    assert [error["mistake"] for error in report["mistakes"]] == ["misread", "badly segmented", "missed", "false plate"]
    assert (report["detection_accuracy"], [name for name, _ in report["skipped"]]) == (0.6, ["5.jpg"])
    assert "X as B (1)" in run_command("evaluate", truth.parent, "--mistakes")


def test_evaluate_scores_dataset_and_omits_unsupported_stages(tmp_path, active_dpm):
    run_command(
        "import",
        write_labelled_directory(tmp_path / "gate", range(100, 103), IMAGE_SIZE),
        "--verified",
        "--dataset",
        "Gate",
    )
    report = run_command("evaluate", "--dataset", Dataset.objects.get().name, "--detector", "dpm")
    assert re.findall(r"^(\w[\w ]+?) +3 +3 +100.0%", report, re.MULTILINE) == [
        "Plate localisation",
        "Character recognition",
        "End to end",
    ]
    with pytest.raises(CommandError, match="No photo here has labels"):
        run_command("evaluate", "--dataset", "Gate", "--side", "test")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([photos.SAMPLES_DIRECTORY], "No photo here has labels"),
        ([photos.SAMPLES_DIRECTORY / "nowhere"], "nowhere"),
        ([photos.SAMPLES_DIRECTORY, "--detector", "dpm"], "anpr train dpm"),
        ([photos.SAMPLES_DIRECTORY, "--iou", "50"], "at most 1"),
        (["--dataset", "Gate"], "No dataset is called 'Gate'"),
    ],
)
def test_evaluate_rejects_invalid_arguments(arguments, message):
    with pytest.raises(CommandError, match=message):
        run_command("evaluate", *arguments)
