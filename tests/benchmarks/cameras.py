"""python -m tests.benchmarks.cameras voting|streams DIRECTORY..."""

import argparse
import html
import json
import re
import shutil
import tempfile
import time
from collections import Counter
from datetime import datetime
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import psutil

from recognition.datasets import labelled_photos
from recognition.engine.alphabet import merge_o_and_zero
from recognition.engine.geometry import Box
from recognition.engine.pipeline import Engine
from recognition.plate_text import normalise_plate_text
from recognition.video.decoding import open_video
from recognition.video.passages import PassageExtractor
from tests.benchmarks.common import create_temporary_site, print_percentiles
from tests.support import clips
from tests.support.servers import wait_until

NOISE_LEVELS = {"moderate": ((60, 100), (5, 15)), "heavy": ((45, 75), (8, 22))}  # ranges of plate width and of noise
FULL_HD_SIZE, FRAME_RATE, SECONDS_PER_CAR, CARS_PER_CLIP = (1920, 1080), 25, 4, 5


def load_first_plates(directories):
    """Each photo's pixels, with its first plate's box and text."""
    for photo in labelled_photos.load_labelled_photos(directories):
        if photo.plates and photo.plates[0].text:
            yield photo.load_pixels(), photo.plates[0].box, normalise_plate_text(photo.plates[0].text)


def position_photo(photo, box, width, centre, size, background=None):
    """The photo, scaled and moved so that its plate is `width` wide at `centre`."""
    scale = width / box.width
    scaled = cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    x, y = np.array(centre) - scale * np.array([box.x0 + box.x1, box.y0 + box.y1]) / 2
    border = {"borderMode": cv2.BORDER_REPLICATE}
    if background is not None:
        border = {"borderMode": cv2.BORDER_TRANSPARENT, "dst": background.copy()}
    return cv2.warpAffine(scaled, np.array([(1, 0, x), (0, 1, y)]), size, **border)


def generate_noisy_frames(photo, box, rng, widths, noises, count=15):
    width, noise, drift = rng.uniform(*widths), rng.uniform(*noises), rng.uniform(-4, 4, 2)
    for index in range(count):
        centre = np.array([240, 200]) + drift * (index - count / 2)
        pixels = position_photo(photo, box, width * (0.85 + 0.3 * index / count), centre, (480, 320))
        pixels = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.4, 1.2), sigmaY=rng.uniform(0.4, 0.9))
        yield np.clip(0.7 * pixels + noise * rng.standard_normal((320, 480, 1), np.float32), 0, 255).astype(np.uint8)


class RecordingEngine:
    """An engine that keeps every plate that it reads."""

    def __init__(self, engine):
        self.engine, self.version, self.reader, self.plates = engine, engine.version, engine.reader, []
        self.add_attributes = engine.add_attributes

    def read_picture(self, picture, is_thorough, **options):
        result = self.engine.read_picture(picture, is_thorough, **options)
        self.plates += result.plates
        return result


def measure_voting(directories, temporary_directory, noises):
    engine, middle = Engine.load_shipped(1, ("any",)), Box(200, 170, 280, 230)
    for name in noises:
        counts, noise = Counter(), NOISE_LEVELS[name]
        for index, (photo, box, text) in enumerate(load_first_plates(directories)):
            path = clips.write_clip(
                temporary_directory / "a.mp4",
                generate_noisy_frames(photo, box, np.random.default_rng(index), *noise),
                crf="28",
            )
            recorder = RecordingEngine(engine)
            with open_video(path) as opened:
                extractor = PassageExtractor(lambda: recorder, is_live=False)  # noqa: B023
                passages = list(extractor.extract_passages(opened.iter_frames()))
            voted = [plate for passage in passages for plate in passage.result.plates]
            counts["clips"] += 1
            for method, plates in (("best frame", recorder.plates), ("vote", voted)):
                plates = [plate for plate in plates if plate.box.intersect_box(middle).area]
                if plate := max(plates, key=lambda plate: plate.read.confidence, default=None):
                    is_correct = merge_o_and_zero(plate.read.text) == merge_o_and_zero(text)
                    counts[f"{method}: right"] += is_correct
                    counts[f"{method}: accepted"] += not plate.doubt
                    counts[f"{method}: accepted and wrong"] += not plate.doubt and not is_correct
            counts["listed twice"] += len(plates) > 1
        print(name, dict(sorted(counts.items())), flush=True)


def generate_traffic_frames(cars, background):
    """Yields frames in which each photo moves and grows like an approaching vehicle, then exits at the side."""
    grain = np.random.default_rng(0).integers(0, 7, (7, *FULL_HD_SIZE[::-1], 1), np.uint8).repeat(3, axis=3)
    for photo, box, _ in cars:
        for index, progress in enumerate(np.linspace(0, 1, SECONDS_PER_CAR * FRAME_RATE)):
            centre = 800 + 2400 * progress**6, 480 + 350 * progress
            yield cv2.add(
                position_photo(photo, box, 45 + 130 * progress, centre, FULL_HD_SIZE, background),
                grain[index % len(grain)],
            )


def write_traffic_clips(directories, temporary_directory, count, codec):
    """Returns a clip without vehicles, and `count` (clip, vehicles) pairs. Close-up photos are excluded."""
    fitting = (
        car for car in load_first_plates(directories) if car[1].width > 110 and 4 < car[0].shape[1] / car[1].width < 9
    )
    cars, background, parts = list(islice(fitting, count * CARS_PER_CLIP)), clips.render_road(FULL_HD_SIZE), []
    options = {"rate": FRAME_RATE, "codec": codec, "crf": "", "b": "4M", "preset": "superfast"}
    options |= {"x265-params": "log-level=none"} if codec == "libx265" else {}
    idle = clips.write_clip(temporary_directory / "idle.mp4", clips.repeat_frame(background, 1, FRAME_RATE), **options)
    for index in range(count):
        path = temporary_directory / f"{codec}-{index}.mp4"
        clip_cars = cars[index * CARS_PER_CLIP : (index + 1) * CARS_PER_CLIP]
        parts.append(
            (
                path
                if path.exists()
                else clips.write_clip(path, generate_traffic_frames(clip_cars, background), **options),
                clip_cars,
            )
        )
    return idle, parts


def poll_gate_view(site, pages):
    """Polls as the page does, and yields the displayed photo IDs after each request."""
    address, headers = "/gate/", {"HX-Request": "true"}
    while True:
        requested_at = time.monotonic()
        if markup := pages.get(site.url + address, headers=headers).text:
            address, interval_ms = re.search(
                r'hx-get="(.*?)" hx-trigger="every (\d+)ms"', html.unescape(markup)
            ).groups()
        yield map(int, re.findall(r"/photos/(\d+)/[\w-]+\.jpg", markup))
        time.sleep(max(0, requested_at + int(interval_ms) / 1000 - time.monotonic()))


def measure_streams(directories, temporary_directory, count, codec, rounds):
    idle, parts = write_traffic_clips(directories, temporary_directory, max(count, rounds), codec)
    expected, shown, rates = Counter(), {}, []
    with (
        create_temporary_site() as site,
        clips.run_rtsp_server(shutil.which("mediamtx"), temporary_directory) as server,
    ):
        site.start_server("--workers", "2").add_user("guard")
        players = [server.publish_stream(idle, str(index)) for index in range(count)]
        feed = {"kind": "stream", "user": clips.CAMERA_USERNAME, "password": clips.CAMERA_PASSWORD}
        address = f"address='{server.get_stream_url('')}' + name"
        site.run_python(
            f"for name in map(str, range({count})): "
            f"Feed.objects.create(camera=Camera.objects.get_or_create_by_name(name), {address}, **{feed})"
        )
        pages = site.create_session("guard")
        wait_until(lambda: pages.get(f"{site.url}/cameras/").text.count("Online") == count)
        [intake] = [worker for worker in site.list_workers() if "cameras" in worker.cmdline()]
        for index, player in enumerate(players):
            for iteration in range(rounds):
                path, clip_cars = parts[(index + iteration) % len(parts)]
                player.queue.append(path)
                expected.update((str(index), merge_o_and_zero(text)) for *_, text in clip_cars)
        intake.cpu_percent(), psutil.cpu_percent()
        ends_at = time.time() + rounds * CARS_PER_CLIP * SECONDS_PER_CAR + 3
        for iteration, photos in enumerate(poll_gate_view(site, pages)):
            shown = dict.fromkeys(photos, time.time()) | shown
            if time.time() > ends_at:
                break
            if iteration % 20 == 19:
                rates += re.findall(r"second</dt><dd>(\d+)", pages.get(f"{site.url}/cameras/").text)
        print(f"Intake: {intake.cpu_percent():.0f}% of a core, {intake.memory_info().rss / 1e6:.0f} MB")
        print(f"Machine: {psutil.cpu_percent():.0f}%")
        print("Frames a second, least and median:", np.percentile([*map(int, rates)], [0, 50]))
        fields = "'best__photo', 'best__at', 'camera__name', 'text', 'state'"
        rows = json.loads(
            site.run_python(f"import json; print(json.dumps([*Entry.objects.values_list({fields})], default=str))")
        )
    actual = Counter((camera, merge_o_and_zero(text)) for *_, camera, text, _ in rows)
    print(f"{expected.total()} passages, {actual.total()} entries, {(expected & actual).total()} right.")
    print("Missed:", [*(expected - actual)])
    print("Others:", [row[2:] for row in rows if (row[2], merge_o_and_zero(row[3])) in actual - expected])
    print("Never on the page:", sum(pk not in shown for pk, *_ in rows))
    for accepted in (True, False):
        selected_rows = [row for row in rows if (row[-1] == "accepted") == accepted and row[0] in shown]
        if delays := [1000 * (shown[pk] - datetime.fromisoformat(at).timestamp()) for pk, at, *_ in selected_rows]:
            print_percentiles(f"Best frame to page, {'accepted' if accepted else 'doubtful'}", delays)
            print(f"Longest: {max(delays):.0f} ms. Within a second: {sum(delay <= 1000 for delay in delays)}")


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("benchmark", choices=["voting", "streams"])
    parser.add_argument("directories", nargs="+", type=Path)
    parser.add_argument("--noise", nargs="+", choices=NOISE_LEVELS, default=NOISE_LEVELS)
    parser.add_argument("--cameras", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=2, help=f"of {CARS_PER_CLIP} vehicles for each camera")
    parser.add_argument("--codec", default="libx264")
    parser.add_argument("--clips", type=Path, help="a directory in which to keep the clips for the next run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        if options.benchmark == "voting":
            measure_voting(options.directories, Path(temporary_directory), options.noise)
        else:
            measure_streams(
                options.directories,
                options.clips or Path(temporary_directory),
                options.cameras,
                options.codec,
                options.rounds,
            )


if __name__ == "__main__":
    main()
