"""Search latency on a large history, through the real server: python -m tests.benchmarks.history ENTRIES

The entries are synthetic: three years at ten gates, and 300,000 plates with a skewed frequency distribution.
"""

import sys
import time
from datetime import UTC, datetime, timedelta
from random import Random

from tests.benchmarks.common import create_temporary_site, measure_milliseconds, monitor_memory, print_percentiles

PLATE_COUNT, HISTORY_SPAN = 300_000, timedelta(days=3 * 365)


def generate_plate_text(seed):
    rng = Random(seed)
    return f"B{rng.choice('PPPPGT')}{rng.choice('1112345')}{rng.choice('ABCDEFGH')}{rng.randrange(10_000):04}"


def populate_database(count):
    """Runs inside the site's shell."""
    from django.db import connection, transaction

    from recognition.models import Camera, Entry, Photo, Reading, SeenPlate
    from recognition.plate_text import fold_confusable_characters

    rng, start = Random(1), datetime.now(UTC) - HISTORY_SPAN
    cameras = [Camera.objects.create(name=f"Gate {n}", direction=("in", "out")[n % 2]) for n in range(10)]
    vehicles = [Entry() for _ in range(PLATE_COUNT)]
    for row_index, vehicle in enumerate(vehicles):
        vehicle.set_text(generate_plate_text(row_index))
    SeenPlate.objects.bulk_create(
        [SeenPlate(key=entry.key, shape=fold_confusable_characters(entry.key)) for entry in vehicles],
        5000,
        ignore_conflicts=True,
    )
    photo = Photo.objects.create(camera=cameras[0], captured_at=start, status="done", width=800, height=600)
    readings = Reading.objects.bulk_create(Reading(photo=photo, at=start, box=[0, 0, 9, 9]) for _ in range(5000))

    def generate_rows():
        for row_index in range(count):
            entry = vehicles[int(rng.random() ** 3 * PLATE_COUNT)]
            camera = rng.choice(cameras)
            at = start + HISTORY_SPAN * (row_index / count)
            at = at if connection.vendor == "postgresql" else str(at.replace(tzinfo=None))
            state = "unconfirmed" if row_index % 997 == 0 else "accepted"
            details = entry.text, entry.key, entry.ownership, entry.region, "", "", row_index > count - 300
            yield camera.pk, camera.direction, at, at, readings[row_index % 5000].pk, state, *details

    columns = (
        "camera_id, direction, at, last_seen_at, best_id, state, text, key, ownership, region, typed_text, note, inside"
    )
    with connection.schema_editor() as schema:
        for index in Entry._meta.indexes:
            schema.remove_index(Entry, index)
    with transaction.atomic(), connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute("SET LOCAL session_replication_role = replica")  # skips checking millions of foreign keys
            with cursor.copy(f"COPY recognition_entry ({columns}) FROM STDIN") as copy:
                for row in generate_rows():
                    copy.write_row(row)
        else:
            cursor.executemany(
                f"INSERT INTO recognition_entry ({columns}) VALUES ({', '.join(['%s'] * 13)})", generate_rows()
            )
    with connection.schema_editor() as schema:
        for index in Entry._meta.indexes:
            schema.add_index(Entry, index)
    if connection.vendor == "postgresql":  # as autovacuum would have
        connection.cursor().execute("VACUUM ANALYZE")


def measure_searches(site, request_count=100):
    client, rng = site.create_session("reviewer"), Random(2)

    def choose_plate():
        return generate_plate_text(int(rng.random() ** 3 * PLATE_COUNT))

    def choose_time():
        return datetime.now(UTC) - HISTORY_SPAN * rng.random()

    def choose_substring():
        length = rng.randint(2, 6)
        return choose_plate()[(start := rng.randint(0, 8 - length)) : start + length]

    def request_page(path):
        response = client.get(site.url + path, allow_redirects=False)
        assert response.status_code == 200, path

    for name, path in {
        "whole plate": lambda: f"/history/?plate={choose_plate()}",
        "part of a plate": lambda: f"/history/?plate={choose_substring()}",
        "wildcards": lambda: f"/history/?plate={choose_plate()[:2]}*{choose_plate()[5:7]}?",
        "look-alike": lambda: f"/history/?plate=8{choose_plate()[1:]}",
        "no such plate": lambda: f"/history/?plate=XZ{rng.randrange(100)}",
        "plate, gate and state": lambda: f"/history/?plate={choose_substring()}&camera=Gate+3&state=unconfirmed",
        "rare ownership": lambda: "/history/?ownership=Police&direction=in",
        "deep page": lambda: f"/history/?before={int(choose_time().timestamp() * 1e6)}-1",
        "plate's page": lambda: f"/history/plates/{choose_plate()}/",
        "API, part of a plate": lambda: f"/api/v1/entries/?plate={choose_substring()}",
        "gate view": lambda: "/gate/",
        "inside now": lambda: "/inside/",
        "dashboard": lambda: "/",
    }.items():
        request_page(path())
        print_percentiles(name, [measure_milliseconds(request_page, path()) for _ in range(request_count)])

    for days in (10, 100, 300):
        since = (datetime.now(UTC) - timedelta(days=days)).date()
        started = time.perf_counter()
        with monitor_memory(site.server.pid) as memory:
            chunks = client.get(f"{site.url}/history/entries.csv?since={since}", stream=True).iter_content(1 << 16)
            rows = sum(chunk.count(b"\n") for chunk in chunks)
        print(f"CSV of {rows} rows: {time.perf_counter() - started:.1f} s, memory +{max(memory) - memory[0]:.0f} MB")


if __name__ == "__main__":
    with create_temporary_site() as site:
        site.start_server("--workers", "0").add_user("reviewer")
        site.run_python(
            f"from tests.benchmarks.history import populate_database; populate_database({int(sys.argv[1])})"
        )
        measure_searches(site)
