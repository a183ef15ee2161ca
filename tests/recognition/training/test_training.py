import json
import subprocess
import sys
from dataclasses import replace
from random import Random

import numpy as np
import onnx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from onnxruntime import InferenceSession
from safetensors.torch import load_file

from recognition.datasets import labelled_photos
from recognition.datasets.labelled_photos import Label
from recognition.datasets.training_plan import TrainingPlan
from recognition.engine.acceptance import MIN_ACCEPTED_CONFIDENCE
from recognition.engine.ctc import decode_ctc
from recognition.engine.detector import NeuralDetector, _decode_cells
from recognition.engine.geometry import Box
from recognition.engine.image import Picture
from recognition.engine.input_sizes import READER_MARGIN, READER_SIZE
from recognition.engine.numbering_prior import count_numbering
from recognition.engine.pipeline import Engine
from recognition.engine.reader import NeuralReader
from recognition.engine.runtime import NETWORK_FILE, SHIPPED_MODELS_DIRECTORY, WEIGHTS_FILE, Model
from recognition.engine.split_crops import split_crop
from recognition.evaluation import metrics
from recognition.synthesis import plate_mixture, plate_numbers
from recognition.training import batch_loading, comparison, comparison_samples, loop
from recognition.training.classifier_net import ClassifierNet
from recognition.training.detector_data import build_targets
from recognition.training.detector_net import DetectorNet, boost_vehicles_with_plates, compute_detection_loss
from recognition.training.export import ByteInputAdapter
from recognition.training.muon import orthogonalise_matrix
from recognition.training.reader_data import ReaderSampler, compute_site_ratio, extract_crops, load_backgrounds
from recognition.training.reader_net import ReaderNet
from tests.support import models, photos


@pytest.fixture(scope="module")
def labelled_directory(tmp_path_factory):
    directory, rng, rows = tmp_path_factory.mktemp("labelled"), Random(5), []
    for seed in range(30):
        printed = plate_numbers.fill_mask(rng, "BP-1-@####")
        scene = photos.render_car_scene(printed, seed)
        (directory / f"{seed}.jpg").write_bytes(photos.render_jpeg(printed, seed))
        plate = {"box": scene.plate, "text": plate_numbers.remove_separators(printed)}
        rows.append(json.dumps({"file": f"{seed}.jpg", "plates": [plate], "vehicles": [{"box": scene.vehicle}]}))
    (directory / "truth.jsonl").write_text("\n".join(rows))
    return directory


@given(st.integers(0, 2**32))
def test_rendered_text_box_is_inside_plate(seed):
    plate = plate_mixture.render_training_plate(Random(seed))
    assert plate.text.replace("/", "", 2).isalnum()
    assert plate.text_box.compute_inside_ratio(Box(0, 0, *plate.pixels.shape[1::-1])) == pytest.approx(1)


@pytest.mark.parametrize("site_ratio", [0, 0.3])
def test_reader_samples_are_deterministic_and_have_input_size(labelled_directory, site_ratio):
    cars = labelled_photos.load_labelled_photos([labelled_directory])
    first, second = (
        ReaderSampler(extract_crops(cars), load_backgrounds(cars), Random(1), site_ratio) for _ in range(2)
    )
    for _ in range(100):
        sample = first.draw_sample()
        assert sample.pixels.shape == READER_SIZE[::-1]
        assert np.array_equal(sample.pixels, second.draw_sample().pixels)


@pytest.mark.parametrize(
    ("count", "error_ratio", "expected_ratio"), [(250, 0.1, 0.3), (250, 0.9, 0.65), (8000, 0.1, 0.65)]
)
def test_site_sample_ratio_increases_with_count_and_error_rate(labelled_directory, count, error_ratio, expected_ratio):
    cars = labelled_photos.load_labelled_photos([labelled_directory])[:3]
    data = ReaderSampler(extract_crops(cars), load_backgrounds(cars), Random(1), compute_site_ratio(count, error_ratio))
    is_real = [sample.text != "" and sample.text_corners is None for sample in (data.draw_sample() for _ in range(200))]
    assert np.mean(is_real) == pytest.approx(expected_ratio, abs=0.1)


@given(st.floats(0, 150), st.floats(0, 150), st.floats(20, 100), st.floats(12, 100))
def test_engine_decodes_target_back_to_its_box(x, y, width, height):
    box = Box(x, y, x + width, y + height)
    target = build_targets([Label(box)], (256, 256), 8, 10, 0.7)
    [result] = _decode_cells(np.concatenate([np.where(target[:1] > 0, 5.0, -5.0), target[2:]]), 8, 0.3, 0.2)
    assert result.box == pytest.approx(box, abs=0.01)


def test_unlabelled_class_has_zero_loss():
    predictions = torch.full((1, 5, 8, 8), 3.0)
    unboxed, absent = (torch.from_numpy(build_targets(labels, (64, 64), 8, 10, 0.7))[None] for labels in (None, []))
    assert compute_detection_loss(predictions, unboxed) == 0
    assert compute_detection_loss(predictions, absent) > 1


@pytest.mark.parametrize(("logit", "expected_logit"), [(-4, -2.5), (-0.2, 0.8), (2, 2)])
def test_labelled_plate_boosts_only_enclosing_low_score_vehicle(logit, expected_logit):
    teacher = torch.full((2, 5, 4, 8), 10.0)
    teacher[:, 0] = logit
    plate_targets = [build_targets(labels, (128, 64), 8, 10, 0.7) for labels in ([Label(Box(96, 20, 112, 28))], [])]
    scores = boost_vehicles_with_plates(teacher, torch.from_numpy(np.stack(plate_targets)))[:, 0]
    assert scores[0, 1, 6] == pytest.approx(expected_logit)
    assert (scores[0, :, :5] == logit).all()
    assert (scores[1] == logit).all()


@pytest.mark.parametrize(
    ("kind", "network"), [("detector", DetectorNet), ("reader", ReaderNet), ("classifier", ClassifierNet)]
)
def test_shipped_weights_match_onnx_networks(kind, network):
    net, model = network(), Model(SHIPPED_MODELS_DIRECTORY / kind)
    exact = InferenceSession(SHIPPED_MODELS_DIRECTORY / kind / NETWORK_FILE, providers=["CPUExecutionProvider"])
    net.load_state_dict(load_file(SHIPPED_MODELS_DIRECTORY / kind / WEIGHTS_FILE))
    image = (
        photos.render_car()
        .crop(photos.render_car_scene().plate.add_margin(0.12, 0.25))
        .resize(model.manifest["input_shape"][2:0:-1])
        .convert("L")
    )
    pixels = np.repeat(np.asarray(image)[None, ..., None], model.manifest["input_shape"][3], 3)
    with torch.no_grad():
        actual = ByteInputAdapter(net).eval()(torch.tensor(pixels))[0]
    np.testing.assert_allclose(actual, exact.run(None, {"pixels": pixels.copy()})[0], rtol=0.05, atol=0.05)


@pytest.mark.parametrize("kind", ["detector", "reader"])
def test_training_command_exports_loadable_model(kind, labelled_directory, tmp_path):
    options = ["--out", tmp_path / kind, "--minutes", "0.05", "--start", SHIPPED_MODELS_DIRECTORY / kind]
    subprocess.run([sys.executable, "-m", "recognition.training", kind, labelled_directory, *options], check=True)
    nets = {
        name: Model((tmp_path if name == kind else SHIPPED_MODELS_DIRECTORY) / name) for name in ("detector", "reader")
    }
    engine = Engine(NeuralDetector(nets["detector"]), NeuralReader(nets["reader"]))
    assert nets[kind].version != Model(SHIPPED_MODELS_DIRECTORY / kind).version
    assert nets[kind].manifest["held_out"]
    assert nets[kind].manifest["int8_on_cpu"]
    assert engine.read_picture(Picture(photos.render_jpeg())).plates[0].read.text == "BP1A1234"


@pytest.mark.parametrize(("logit_penalty", "text"), [(24, "BT1A1234"), (0, "BP1A1234")])
def test_numbering_prior_reranks_only_low_confidence_read(tmp_path, logit_penalty, text):
    taxis = count_numbering(f"BT1A{serial}" for serial in range(1000, 2000))
    reader = NeuralReader.from_directory(models.make_reader_model(tmp_path / "rank", "P", logit_penalty, habits=taxis))
    read = reader.read_plate(Picture(photos.render_jpeg()), photos.render_car_scene().plate)
    assert (read.text, read.confidence >= MIN_ACCEPTED_CONFIDENCE) == (text, not logit_penalty)


def test_unknown_pattern_falls_back_to_shipped_reader(tmp_path):
    picture, box = Picture(photos.render_jpeg()), photos.render_car_scene().plate
    shipped = NeuralReader.from_directory(SHIPPED_MODELS_DIRECTORY / "reader").read_plate(picture, box)
    for local, is_foreign in (("WB74AB1234", True), ("BT2B5678", False)):
        site = models.make_reader_model(tmp_path / local, "P", adapted=True, habits=count_numbering([local]))
        assert (NeuralReader.from_directory(site).read_plate(picture, box) == shipped) == is_foreign


def test_row_splitting_improves_accuracy_over_reader_without_corners(tmp_path, monkeypatch):
    monkeypatch.setattr(comparison_samples, "PLATE_COUNT", 150)  # fewer plates do not separate the readers
    old = models.make_reader_model(tmp_path / "old")
    network = onnx.load(old / NETWORK_FILE)
    del network.graph.output[1:]
    onnx.save(network, old / NETWORK_FILE)
    two_rows = [
        photo for photo in comparison_samples.write_rendered_plates(tmp_path) if photo.plates[0].text.count("/") == 1
    ]
    together, one_by_one = (
        metrics.compute_accuracy(metrics.run_reader(NeuralReader.from_directory(directory), two_rows)).correct_count
        for directory in (old, models.make_reader_model(tmp_path / "new"))
    )
    assert len(two_rows) / 2 < together < one_by_one


@pytest.mark.parametrize("printed", ["BP-1-A1234", "BT-2-5678"])
def test_long_row_is_split_between_characters(printed):
    picture, network = Picture(photos.render_jpeg(printed)), Model(SHIPPED_MODELS_DIRECTORY / "reader")
    crop = picture.extract_pixels(photos.render_car_scene(printed).plate.add_margin(*READER_MARGIN), READER_SIZE, "L")
    halves = np.stack(split_crop(crop, *(output[0] for output in network.run_batch(crop[None, ..., None])[:2])))
    left, right = (max(texts, key=texts.get) for texts in map(decode_ctc, network.run_batch(halves[..., None])[0]))
    assert min(len(left), len(right)) >= 3
    assert (left + right).replace("I", "1") == plate_numbers.remove_separators(printed)


def test_gain_on_degraded_copies_alone_is_unproven(labelled_directory, tmp_path, engine, monkeypatch):
    monkeypatch.setattr(comparison_samples, "MAX_COPIES_PER_PLATE", 10)  # fewer copies do not separate the readers
    held_out = labelled_photos.load_labelled_photos([labelled_directory])[:6]
    good, poor = (
        NeuralReader(Model(directory))
        for directory in (SHIPPED_MODELS_DIRECTORY / "reader", models.make_reader_model(tmp_path / "poor", "P", 18))
    )
    result = comparison.compare_readers(replace(engine, reader=poor), good, None, held_out)
    rows = {measure: figures for measure, *figures in result.rows}
    assert rows["read"] == [6, 6, 6]
    assert rows["worn_read"][2] == 6 * comparison_samples.MAX_COPIES_PER_PLATE
    assert result.finding == "unproven", rows
    assert comparison.compare_readers(replace(engine, reader=good), poor, None, held_out).finding == "not_better"
    assert comparison.compare_readers(replace(engine, reader=good), good, None, held_out).finding == "not_better"


def test_interrupted_training_resumes_and_converges(tmp_path):
    reports = []

    def run_training(report):
        net, ones = torch.nn.Linear(1, 1), torch.ones(1, 1, device=batch_loading.get_device())
        plan = TrainingPlan([], tmp_path, 0.05, report)
        return loop.fit_network(net, lambda _: (net(ones).float() - 3).square().sum(), plan, 0.05, lambda _: 1.0)

    def interrupt_training(progress):
        if progress.step_count and progress.score:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_training(interrupt_training)
    net = run_training(reports.append)
    assert reports[0].budget_ratio > 0.1
    assert net(torch.ones(1, 1)).item() == pytest.approx(3, abs=0.2)


@given(st.integers(2, 40), st.integers(2, 40), st.integers(0, 99))
def test_muon_preserves_singular_vectors_and_equalises_singular_values(rows, columns, seed):
    left, _, right = torch.linalg.svd(torch.randn(rows, columns, generator=torch.manual_seed(seed)), False)
    step = left * torch.logspace(0, -1.5, len(right)) @ right
    weights = left.T @ orthogonalise_matrix(step) @ right.T
    assert torch.allclose(weights, torch.eye(len(right)), atol=0.35)
