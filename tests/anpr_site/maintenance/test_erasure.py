import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from annotation.transfers import transfer_jobs
from anpr_site.maintenance import erasure
from anpr_site.maintenance.plate_references import PlateMatcher
from recognition.accounts.models import AuditRecord
from recognition.entries import manual_entries, observations
from recognition.models import Entry, Photo, Reading
from recognition.plate_text import compute_plate_key
from recognition.webhooks.models import Delivery, Webhook
from tests.support import site_contents
from tests.support.maintenance import FIRST_PLATE, SECOND_PLATE
from tests.support.webhooks import ALL_EVENT_FLAGS


def find_tables_containing(text):
    spelling = re.compile(f"{'.?'.join(text)}|{text.encode().hex()}", re.IGNORECASE)
    return {name for name, rows in site_contents.dump_rows().items() if spelling.search(json.dumps(rows))}


def post_erasure(client, plate):
    return client.post("/data/erase/", {"plate": plate, "erase": "", "reason": f"{plate} asked"}, follow=True).text


def test_erasure_removes_only_target_plate_from_rows_and_files(storage_backend, populated_site):
    hashes = dict(Photo.objects.values_list("readings__model_text", "sha256"))
    files, other_plate_tables = site_contents.hash_files(), find_tables_containing(SECOND_PLATE)
    assert len(find_tables_containing(FIRST_PLATE)) >= 17
    preview = populated_site.post("/data/erase/", {"plate": "bp-1-a1234"}).context
    assert preview["counts"] == {"photo": 2, "entry": 1, "registration": 1, "listedplate": 1, "match": 1, "delivery": 3}
    assert site_contents.hash_files() == files

    assert "has been erased" in post_erasure(populated_site, "BP 1 A1234")
    assert (find_tables_containing(FIRST_PLATE), find_tables_containing(SECOND_PLATE)) == (set(), other_plate_tables)
    deleted_files = files.keys() - site_contents.hash_files().keys()
    assert deleted_files == {
        name for name in files if hashes[FIRST_PLATE] in name or FIRST_PLATE in name or name.startswith("transfers/")
    }
    assert Entry.objects.get(text="BG3C9012").note == "Towing [erased]"
    record = AuditRecord.objects.latest("pk")
    assert (record.user, record.action) == (populated_site.user, "deletion")
    assert re.fullmatch(r"Erased the plate \w{16}: photo=2, entry=1, .*\. \[erased\] asked", record.details)
    assert "Erased before by administrator" in populated_site.post("/data/erase/", {"plate": FIRST_PLATE}).text


def test_erasure_follows_verdicts_and_preserves_other_entries(record_reading, submit_verdict, reviewer_user):
    Webhook.objects.create(name="All", url="http://127.0.0.1/never-sent", **ALL_EVENT_FLAGS)
    misread = record_reading("BP1A1284", is_confident=False)
    other_reading = record_reading("BG3C9012", photo=misread.photo)
    false_match = record_reading(
        FIRST_PLATE, 900, is_confident=False, raw_text=FIRST_PLATE, candidates=[[FIRST_PLATE, 0.6], [SECOND_PLATE, 0.3]]
    )
    (
        submit_verdict(misread, FIRST_PLATE),
        submit_verdict(false_match, FIRST_PLATE),
        submit_verdict(false_match, SECOND_PLATE),
    )
    assert erasure.PlateRecords.collect_for_plate(FIRST_PLATE).count_affected_entries() == 1
    erasure.erase_plate(FIRST_PLATE, "", reviewer_user)
    assert find_tables_containing(FIRST_PLATE) == set()
    assert not Delivery.objects.filter(plate="BP1A1284").exists()
    assert Delivery.objects.get(event="entry.removed").data["entry"] == {"id": misread.entry_id, "plate": ""}
    assert Delivery.objects.filter(plate=other_reading.text).latest("pk").data["entry"]["photo"] is None
    assert set(Entry.objects.values_list("text", "best")) == {
        (other_reading.text, None),
        (SECOND_PLATE, false_match.pk),
    }
    assert (Reading.objects.get().text, Reading.objects.get().candidates) == (SECOND_PLATE, [[SECOND_PLATE, 0.3]])


def test_erasing_misread_preserves_observations_of_corrected_entry(record_reading, reviewer_user):
    pk = record_reading(FIRST_PLATE, is_confident=False).entry_id
    manual_entries.correct_plate(pk, SECOND_PLATE, reviewer_user)
    observations.add_note(pk, "Delivery", reviewer_user)
    observations.close_visits(Entry.objects.all(), reviewer_user)
    erasure.erase_plate(FIRST_PLATE, "", reviewer_user)
    observations.add_note(pk, "Paid", reviewer_user)
    assert [*Entry.objects.values_list("pk", "text", "note", "inside")] == [(pk, SECOND_PLATE, "Delivery; Paid", False)]
    assert find_tables_containing(FIRST_PLATE) == set()


def test_erasure_rejects_unfinished_jobs_and_invalid_plates(log_in, record_reading):
    client = log_in()
    record_reading(FIRST_PLATE)
    transfer_jobs.start_export(None, "truth", client.user)
    for plate, expected_error in {
        FIRST_PLATE: "has not finished",
        "BP*": "is not a plate",
        "Reviewed": "has no digit",
    }.items():
        assert expected_error in post_erasure(client, plate)
    assert Entry.objects.count() == 1


@given(st.from_regex(r"[A-Z0-9]{2,11}[1-9]", fullmatch=True), st.data())
def test_matcher_ignores_separators_and_rejects_substrings(text, data):
    separators = [data.draw(st.sampled_from(["", "-", " ", "/"])) for _ in text[1:]]
    spelling = text[0] + "".join(
        separator + character for separator, character in zip(separators, text[1:].lower(), strict=True)
    )
    matcher = PlateMatcher(compute_plate_key(text))
    assert matcher.redact_value({"a": [f"({spelling})", 1]}, "?") == {"a": ["(?)", 1]}
    assert not matcher.has_match([f"{text}7", f"Z{text}"])


@pytest.mark.parametrize(("key", "text"), [("A1234", "BP-1-A1234"), ("2027", "2027-01-04"), ("12", "09:12:30")])
def test_short_plate_does_not_match_longer_plate_or_timestamp(key, text):
    assert not PlateMatcher(key).has_match(text)
