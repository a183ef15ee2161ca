"""Times annotation and a large export on rendered photos: `pytest -sq tests/benchmarks/annotation.py`."""

import shutil
import subprocess
import time
from functools import partial
from itertools import pairwise
from random import Random
from statistics import median, quantiles
from timeit import timeit

import psutil
from playwright.sync_api import sync_playwright

from annotation.labels import quality_checks, ranking
from annotation.models import Annotation, Dataset, Label, Rank
from recognition.models import Photo, Reading
from tests.support import photos, servers
from tests.support.labels import PLATE_BOX, VEHICLE_BOX, create_photo_with_reading

NAVIGATION_COUNT = 12
LARGE_PHOTO_SIZE = 4000, 3000
DWELL_SECONDS = 0.5  # at each photo; a person takes longer

# From the key event's timestamp to the animation frame after the next photo is displayed.
NAVIGATION_TIMER_SCRIPT = """() => {
    const stage = document.getElementById("stage"), before = stage.dataset.photo;
    window.took = new Promise(resolve => addEventListener("keydown", ({timeStamp}) => {
        const look = () => requestAnimationFrame(() => [before, ""].includes(stage.dataset.photo)
            ? look() : setTimeout(() => resolve(performance.now() - timeStamp)));
        look();
    }, {once: true, capture: true}));
}"""
FRAME_TIMER_SCRIPT = """() => {
    const times = window.frameTimes = [];
    const note = time => { times.push(time); if (times === window.frameTimes) requestAnimationFrame(note); };
    requestAnimationFrame(note);
}"""
# Rows for copies of one stored photo: the export reads and writes each in full.
DUPLICATE_PHOTOS_CODE = """
first = Annotation.objects.first()
row, labels = Photo.objects.filter(pk=first.pk).values()[0], list(first.labels.values())
copies = Photo.objects.bulk_create(
    Photo(**row | dict(id=None, sha256=f"{{n:064}}", name=f"{{n}}.jpg")) for n in range(Photo.objects.count(), {count})
)
Annotation.objects.bulk_create(
    Annotation(photo=copy, state="verified", boxed=first.boxed, side="train" if copy.pk % 5 else "test")
    for copy in copies
)
Label.objects.bulk_create(Label(**one | dict(id=None, annotation_id=copy.pk)) for copy in copies for one in labels)
"""


def measure_drag(page, title, start):
    page.mouse.move(*start)
    page.mouse.down()
    page.evaluate(FRAME_TIMER_SCRIPT)
    page.mouse.move(start[0] + 200, start[1] + 100, steps=120)
    times = page.evaluate("window.frameTimes")
    page.mouse.up()
    gaps = [later - earlier for earlier, later in pairwise(times)]
    print(f"{title}: a frame every {median(gaps):.1f} ms (median), {quantiles(gaps, n=20)[-1]:.1f} ms (p95)")


def test_editor_navigation_latency(site):
    (site.directory / "large").mkdir()
    for index in range(NAVIGATION_COUNT + 1):
        large = photos.render_car(f"BP-1-A{1000 + 111 * index}").resize(LARGE_PHOTO_SIZE)
        large.save(site.directory / f"large/{index}.jpg", quality=90, comment=str(index))
    site.run_command("import", site.directory / "large")
    site.start_server().add_user("annotator")
    servers.wait_until(lambda: site.run_python("print(Photo.objects.filter(status='queued').count())") == "0")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1366, "height": 800})
        site.log_in(page, "annotator")
        page.goto(f"{site.url}/annotate/")
        page.get_by_role("link", name="Start").click()
        page.wait_for_selector("#boxes li")
        times = []
        for _ in range(NAVIGATION_COUNT):
            page.wait_for_timeout(DWELL_SECONDS * 1000)
            page.evaluate(NAVIGATION_TIMER_SCRIPT)
            page.keyboard.press("Space")
            times.append(page.evaluate("window.took"))
        print(f"Space to the next 12-megapixel photo: {median(times):.0f} ms (median), {max(times):.0f} ms (slowest)")
        page.keyboard.press("Tab")
        page.keyboard.press("z")
        page.wait_for_selector(f"canvas[data-image-width='{LARGE_PHOTO_SIZE[0]}']")
        measure_drag(page, "Dragging a box at full resolution", (500, 400))
        page.keyboard.down("Shift")
        measure_drag(page, "Panning at full resolution", (500, 400))
    assert median(times) < 100


def test_actions_to_verify_200_photos(site):
    (site.directory / "cars").mkdir()
    for index in range(200):
        text = f"BP-{index % 4 + 1}-{'ABCD'[index % 3]}{1000 + 43 * index}"
        (site.directory / f"cars/{index}.jpg").write_bytes(photos.render_jpeg(text, index))
    site.run_command("import", site.directory / "cars")
    site.start_server().add_user("annotator")
    servers.wait_until(lambda: site.run_python("print(Photo.objects.filter(status='queued').count())") == "0", 600, 5)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1366, "height": 768})
        site.log_in(page, "annotator")
        page.get_by_role("link", name="Verify in a grid").click()
        action_count = 1
        while page.wait_for_timeout(1000) or page.locator("#tiles").count():
            if page.locator("#tiles [type=checkbox]:not(:checked)").count():
                page.keyboard.press("a")
                action_count += 1
            with page.expect_navigation():
                page.keyboard.press("Enter")
            action_count += 1
    verified_count = site.run_python("print(Annotation.objects.filter_verified().count())")
    print(f"{verified_count} of 200 photos verified in {action_count} actions, without scrolling")


def test_pages_of_10_000_photos(log_in, db):
    """Half of the plates have a warning. Times are CPU times, in this process."""
    first, client = create_photo_with_reading(), log_in()
    row, reading = Photo.objects.values().get(), first.readings.values().get()
    copies = Photo.objects.bulk_create(Photo(**row | {"id": None, "sha256": f"{n:064}"}) for n in range(10_000))
    texts = {copy.pk: f"BP{copy.pk % 4 + 1}A{copy.pk * 7919 % 10_000:04}" for copy in copies}
    Reading.objects.bulk_create(
        Reading(**reading | {"id": None, "photo_id": pk, "model_text": texts[pk]}) for pk in texts
    )
    Rank.objects.bulk_create(Rank(photo=copy, signature=Random(copy.pk).randbytes(384)) for copy in copies)
    (dataset := Dataset.objects.create(name="Large")).photos.add(*copies)

    def print_time(title, action, repeat_count=5):
        times = [timeit(action, number=1, timer=time.process_time) for _ in range(repeat_count)]
        print(f"{title}: {1000 * median(times):.0f} ms")

    print_time("Ranking, in the background", ranking.refresh_ranking, 1)
    for path in ("/annotate/", "/annotate/grid/", "/annotate/start/", f"/annotate/{first.pk}/"):
        print_time(path, partial(client.get, path))
    Annotation.objects.bulk_create(
        Annotation(photo_id=pk, state="verified", boxed=["plate", "vehicle"], side="train" if pk % 5 else "test")
        for pk in texts
    )
    Label.objects.bulk_create(Label(annotation_id=pk, **VEHICLE_BOX) for pk in texts)
    Label.objects.bulk_create(
        Label(annotation_id=pk, plate=text, **PLATE_BOX | {"text": text})
        for pk in texts
        for text in [texts[pk] * (pk % 2)]
    )
    print_time("Checking, in the background", partial(quality_checks.refresh_checks, Annotation.objects.all()), 1)
    print_time("Likely mistakes", partial(client.get, dataset.get_absolute_url(), headers={"HX-Request": "true"}))
    print_time("The dataset's page", partial(client.get, dataset.get_absolute_url()))


def test_export_memory_is_independent_of_photo_count(site):
    peaks = {}
    (site.directory / "small").mkdir()
    photos.render_car().resize((640, 400)).save(site.directory / "small/a.jpg")
    (site.directory / "small/a.txt").write_text("0 0.5 0.6 0.2 0.1\n1 0.5 0.5 0.8 0.8\n")
    site.run_command("import", site.directory / "small", "--verified", "--map", "0=plate", "--map", "1=vehicle")
    for count in (1_000, 10_000):
        site.run_python(DUPLICATE_PHOTOS_CODE.format(count=count))
        for export_format, name in (("yolo", f"{count}"), ("coco", f"{count}.zip")):
            command = [*servers.ANPR_COMMAND, "export", site.directory / name, "--format", export_format]
            process = psutil.Popen(command, env=site.environment, stdout=subprocess.DEVNULL)
            peak = 0
            started = time.time()
            while process.poll() is None:
                peak = max(peak, process.memory_info().rss)
                time.sleep(0.02)
            assert process.returncode == 0
            kind = "zip" if name.endswith(".zip") else "directory"
            print(
                f"Export of {count} photos, {export_format} {kind}: {time.time() - started:.1f} s, "
                f"peak {peak / 2**20:.0f} MB"
            )
            peaks[export_format, count] = peak
    assert all(peaks[export_format, 10_000] < 1.25 * peaks[export_format, 1_000] for export_format in ("yolo", "coco"))
