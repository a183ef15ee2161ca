import csv
from datetime import timedelta
from fnmatch import fnmatchcase
from io import BytesIO, StringIO
from random import Random

import openpyxl
import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from recognition.accounts.models import AuditRecord
from recognition.entries import dashboard_statistics, export, manual_entries, search
from recognition.models import Camera, Entry
from tests.support.plate_lists import create_listed_plate
from tests.support.readings import START_TIME

CAR_PLATE, TAXI_PLATE, INDIAN_PLATE = "BP1A1234", "BT2B5678", "WB74AB1234"
START_DATE = timezone.localdate(START_TIME)


@pytest.fixture
def search_plates(record_reading, log_in):
    create_listed_plate("watch", TAXI_PLATE)
    record_reading(CAR_PLATE)
    record_reading(TAXI_PLATE, 86_400, "Out")
    record_reading(INDIAN_PLATE, 2 * 86_400, "Side", is_confident=False)
    client = log_in("viewer")

    def search_plates(**filters):
        plates = [entry["plate"] for entry in client.get("/api/v1/entries/", filters).json()["results"]]
        assert [entry.text for entry in client.get("/history/", filters).context["page"].entries] == plates
        return plates

    return search_plates


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({}, [INDIAN_PLATE, TAXI_PLATE, CAR_PLATE]),
        ({"plate": " bp-1 a1234"}, [CAR_PLATE]),
        ({"plate": "1234"}, [INDIAN_PLATE, CAR_PLATE]),
        ({"plate": "༡༢༣༤"}, [INDIAN_PLATE, CAR_PLATE]),
        ({"plate": "B?*4"}, [CAR_PLATE]),
        ({"plate": "8T2BS67B"}, [TAXI_PLATE]),
        ({"plate": "8T2BS67B", "match": "part"}, []),
        ({"plate": "1234", "match": "exact"}, []),
        ({"plate": "BP1A1235"}, []),
        ({"camera": "side"}, [INDIAN_PLATE]),
        ({"direction": "out"}, [TAXI_PLATE]),
        ({"ownership": "private"}, [CAR_PLATE]),
        ({"region": "West Bengal"}, [INDIAN_PLATE]),
        ({"list": "watch"}, [TAXI_PLATE]),
        ({"state": "unconfirmed"}, [INDIAN_PLATE]),
        ({"until": START_DATE}, [CAR_PLATE]),
        ({"since": START_DATE + timedelta(days=1), "until": START_DATE + timedelta(days=1)}, [TAXI_PLATE]),
        ({"since": (START_TIME + timedelta(seconds=1)).isoformat()}, [INDIAN_PLATE, TAXI_PLATE]),
    ],
)
def test_page_and_api_return_same_entries(search_plates, filters, expected):
    assert search_plates(**filters) == expected


@pytest.mark.parametrize(
    "filters",
    [
        {"plate": "%"},
        {"since": "01/02/2027"},
        {"until": "9999-12-31"},
        {"camera": "Nowhere"},
        {"before": "x"},
        {"match": "exact"},
    ],
)
def test_invalid_filter_returns_error_naming_field(log_in, filters):
    response = log_in().get("/api/v1/entries/", filters)
    assert (response.status_code, list(response.json())) == (400, list(filters))
    assert log_in().get("/history/", filters).context["page"] is None


def test_date_filter_accepts_separate_time_field(record_reading, log_in):
    record_reading(CAR_PLATE)
    record_reading(TAXI_PLATE, 120)
    client, minute = log_in(), f"{timezone.localtime(START_TIME):%H:%M}"
    page = client.get("/history/", {"until": START_DATE, "until_time": minute})
    assert [entry.text for entry in page.context["page"].entries] == [CAR_PLATE]
    assert f'name="until_time" value="{minute}"' in page.text
    assert client.get("/history/", {"until_time": minute}).context["search"].has_error("until", "invalid")
    client.get("/history/entries.csv", {"until": START_DATE, "until_time": minute})
    assert f"{START_DATE}T{minute}" in AuditRecord.objects.get(action="export").details


@pytest.mark.parametrize("max_lookup_keys", [2, 600])
def test_wildcard_search_matches_fnmatch_across_pages(record_reading, log_in, monkeypatch, max_lookup_keys):
    monkeypatch.setattr(search, "PAGE_SIZE", 7)
    monkeypatch.setattr(search, "MAX_LOOKUP_KEYS", max_lookup_keys)
    rng, client = Random(2), log_in()
    texts = list({"".join(rng.choices("AX34", k=5)) for _ in range(30)})
    for text in texts:
        record_reading(text)  # equal timestamps, so pagination must break ties
    for pattern in ("*" + "".join(rng.choices("AX34?*", k=2)) + "*" for _ in range(10)):
        page, listed = {"next": f"/api/v1/entries/?match=part&plate={pattern}"}, []
        while page["next"]:
            page = client.get(page["next"]).json()
            listed += [entry["plate"] for entry in page["results"]]
        assert listed == [text for text in reversed(texts) if fnmatchcase(text, pattern)]


def test_exports_escape_formulas_and_numeric_text(record_reading, log_in, reviewer_user):
    camera = Camera.objects.create(name="=1+1")
    manual_entries.create_entry(camera, "in", "0123", START_TIME, reviewer_user, "@SUM(A1), འབྲུག")
    client = log_in("reviewer")
    _, row = csv.reader(StringIO(client.get("/history/entries.csv").getvalue().decode("utf-8-sig")))
    assert (row[1], row[2], row[8]) == ("'0123", "'=1+1", "'@SUM(A1), འབྲུག")
    cells = openpyxl.load_workbook(BytesIO(client.get("/history/entries.xlsx").getvalue())).active[2]
    assert [(cell.value, cell.data_type) for cell in cells[1:3]] == [("0123", "s"), ("=1+1", "s")]
    assert cells[0].value == timezone.make_naive(START_TIME)


def test_export_has_each_entry_once_and_enforces_excel_limit(db, log_in, monkeypatch):
    camera = Camera.objects.create(name="Gate")
    Entry.objects.bulk_create(Entry(camera=camera, at=START_TIME, last_seen_at=START_TIME) for _ in range(4100))
    lines = log_in().get("/history/entries.csv").getvalue().splitlines()
    assert len(set(lines)) == len(lines) == 4101
    monkeypatch.setattr(export, "MAX_EXCEL_ROWS", 4000)
    assert "holds up to 4,000 entries" in log_in().get("/history/entries.xlsx", follow=True).text


def test_daily_register_and_charts_use_site_time_zone(record_reading, log_in):
    midnight = (search.get_day_start(START_DATE) - START_TIME).total_seconds()
    record_reading(TAXI_PLATE, midnight - 1)
    record_reading(CAR_PLATE, midnight)
    page = log_in("viewer").get("/history/daily/", {"day": START_DATE}).text
    assert ("BP-1-A1234" in page, "BT-2-B5678" in page) == (True, False)
    charts = dashboard_statistics.build_charts()
    assert [bar.count for bar in charts["days"]] == [0, 0, 0, 1, 1, 0, 0]
    assert {bar.label: bar.count for bar in charts["ownerships"]} == {"Private": 1, "Taxi": 1}


PAGES_BY_ROLE = {
    "viewer": [
        "/",
        "/history/",
        f"/history/plates/{CAR_PLATE}/",
        f"/history/daily/?day={START_DATE}",
        "/inside/",
        "/api/v1/entries/",
    ],
    "guard": ["/gate/", "/gate/type/"],
    "reviewer": ["/review/", "/review/grid/", "/history/entries.xlsx", "/register/", "/register/import/", "/lists/"],
}


@pytest.mark.parametrize(("role", "access_level"), [("annotator", 0), ("viewer", 1), ("guard", 2), ("reviewer", 3)])
def test_page_access_depends_on_role(record_reading, log_in, role, access_level):
    record_reading(CAR_PLATE)
    for level, paths in enumerate(PAGES_BY_ROLE.values()):
        assert {log_in(role).get(path).status_code == 200 for path in paths} == {level < access_level}


def test_query_count_is_independent_of_row_count(record_reading, log_in, monkeypatch):
    monkeypatch.setattr("recognition.web.health.PROBE_INTERVAL_SECONDS", float("inf"))
    client = log_in()
    create_listed_plate("watch", CAR_PLATE)

    def count_queries(numbers):
        for number in numbers:
            record_reading(CAR_PLATE, number * 100, is_confident=False)
            record_reading(f"BT1A{number:04}", number * 100)
        for path in (path for paths in PAGES_BY_ROLE.values() for path in paths):
            with CaptureQueriesContext(connection) as queries:
                client.get(path)
            yield len(queries)

    list(count_queries([]))  # only the first search writes an audit record
    assert list(count_queries(range(2))) == list(count_queries(range(2, 9)))
