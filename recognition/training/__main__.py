"""`python -m recognition.training`: rebuilds what the package ships. docs/models.md has the commands."""

import argparse
import json
from pathlib import Path
from random import Random

from PIL import Image

from recognition.datasets import crop_sources, labelled_photos, photo_sources, vehicle_sources
from recognition.datasets.training_plan import TrainingPlan, TrainingProgress
from recognition.engine.model_directory import read_manifest, write_checksums
from recognition.synthesis import glyphs
from recognition.synthesis.scenes import render_scene
from recognition.training import build, classifier_build

MODEL_BUILDERS = {
    "detector": build.build_detector,
    "reader": build.build_reader,
    "classifier": classifier_build.build_classifier,
}
SAMPLE_PHOTOS = {"private.jpg": ("BP-1-A1234", 3), "taxi.jpg": ("BT-2-B5678", 11), "government.jpg": ("BG-1-0421", 8)}


def _print_progress(progress: TrainingProgress) -> None:
    if progress.score is not None:
        print(progress, flush=True)


def _train_model(options: argparse.Namespace) -> None:
    plan = TrainingPlan(
        labelled_photos.load_labelled_photos(options.data), options.out, options.minutes, _print_progress, options.start
    )
    if not plan.training_photos:
        raise ValueError("The data directories contain no training photos.")
    plan.output_directory.mkdir(parents=True, exist_ok=True)
    MODEL_BUILDERS[options.command](plan)
    plan.checkpoint_path.unlink()
    write_checksums(plan.output_directory)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m recognition.training")
    commands = parser.add_subparsers(dest="command", required=True)
    for kind in MODEL_BUILDERS:
        train = commands.add_parser(kind, help=f"train the {kind}; run it again to resume")
        train.add_argument("data", nargs="+", type=Path, help="directories of photos, each with a truth.jsonl")
        train.add_argument("--out", type=Path, required=True, help="the model directory to write")
        train.add_argument("--minutes", type=float, required=True)
        train.add_argument("--start", type=Path, help="the model directory with the initial weights")
    prepare = commands.add_parser("prepare", help="convert the public photo sets to labelled directories")
    prepare.add_argument("root", type=Path)
    prepare.add_argument("out", type=Path)
    crops = commands.add_parser("crops", help="crop the reader's real plates from checkouts of their repositories")
    vehicles = commands.add_parser(
        "vehicles", help="crop the classifier's vehicles from checkouts of their repositories"
    )
    for name in ("labels", "root", "out"):
        crops.add_argument(name, type=Path)
        vehicles.add_argument(name, type=Path)
    sheets = commands.add_parser("glyphs", help="rebuild the renderer's glyph sheet from installed fonts")
    for style in glyphs.OUTLINE_SHEET_PATHS:
        sheets.add_argument(f"--{style}", type=Path, help=f"rebuild the {style} sheet from these Fontsource packages")
    commands.add_parser("samples", help="render the sample photos").add_argument("out", type=Path)
    options = parser.parse_args()

    if options.command == "prepare":
        photo_sources.prepare_photo_sets(options.root, options.out)
    elif options.command in {"crops", "vehicles"}:
        build_set = crop_sources.build_crop_set if options.command == "crops" else vehicle_sources.build_vehicle_set
        print(json.dumps(crop_sources.build_crop_sets(options.labels, options.root, options.out, build_set)))
    elif options.command == "glyphs":
        directories = {
            style: directory for style in glyphs.OUTLINE_SHEET_PATHS if (directory := getattr(options, style))
        }
        for style, directory in directories.items():
            glyphs.build_outline_sheet(style, directory)
        if not directories:
            glyphs.build_glyph_sheet()
    elif options.command == "samples":
        for name, (printed, seed) in SAMPLE_PHOTOS.items():
            Image.fromarray(render_scene(Random(seed), printed).pixels).save(options.out / name, quality=88)
    elif not options.minutes > 0:
        parser.error("--minutes must be more than 0")
    else:
        try:
            _train_model(options)
        except (OSError, ValueError) as error:
            parser.exit(1, f"{error}\n")
        print("Held out:", json.dumps(read_manifest(options.out)["held_out"]))


if __name__ == "__main__":
    main()
