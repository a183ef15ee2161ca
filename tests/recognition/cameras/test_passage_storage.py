"""Storage of a live passage that later frames correct."""

from dataclasses import replace
from itertools import chain

import cv2
from django.utils import timezone

from recognition.cameras.passage_storage import Capture, store_capture
from recognition.models import Camera, Entry, Match, Reading
from recognition.video.passages import PassageExtractor
from tests.support import clips
from tests.support.webhooks import send_pending_deliveries


def extract_passages(engine, *parts):
    return PassageExtractor(lambda: engine).extract_passages(clips.build_frames(chain([clips.render_road()], *parts)))


def store_passages(*passages):
    camera, reading = Camera.objects.get_or_create_by_name("North"), None
    for passage in passages:
        capture = Capture.from_passage(passage, timezone.now())
        reading = store_capture(capture, camera, corrected_reading_id=reading)
        assert store_capture(capture, camera) == reading
    return reading


def deliver_events(hook, receiver):
    send_pending_deliveries(hook)
    assert not any(event["late"] for event in receiver.events)
    return [(event["type"], event["data"].get("previous")) for event in receiver.events]


def test_confident_frame_corrects_entry_and_emits_one_allow_event(
    engine, all_events_webhook, webhook_receiver, create_plate_list
):
    create_plate_list("allow", "BP1A1234")
    car = clips.overlay_car(clips.render_road(), "BP-1-A1234")
    uncertain, confident = extract_passages(
        engine, clips.repeat_frame(cv2.GaussianBlur(car, (0, 0), 2.6), 3), clips.repeat_frame(car)
    )
    reading, entry = store_passages(uncertain, confident), Entry.objects.get()
    assert (entry.text, entry.state, entry.best_id, entry.readings.count()) == ("BP1A1234", "accepted", reading, 2)
    assert not Reading.objects.filter(urgency__gt=0, is_spot_check=False).exists()
    created, allowed, (event, previous) = deliver_events(all_events_webhook, webhook_receiver)
    assert (created[0], allowed[0]) == ("entry.created", "match.allow")
    assert (event, previous["state"]) == ("entry.corrected", "unconfirmed")


def test_corrected_misread_withdraws_watch_match(engine, all_events_webhook, webhook_receiver, create_plate_list):
    create_plate_list("watch", "BP1A1284")
    [correct] = extract_passages(engine, clips.repeat_frame(clips.overlay_car(clips.render_road(), "BP-1-A1234")))
    [plate] = correct.result.plates
    misread = replace(plate, read=replace(plate.read, text="BP1A1284", confidence=1))
    store_passages(replace(correct, result=replace(correct.result, plates=[misread])), correct)
    assert (Entry.objects.get().text, Match.objects.count()) == ("BP1A1234", 0)
    [earlier_read] = Reading.objects.get(doubt="unsure").earlier_reads
    assert (earlier_read["model_text"], earlier_read["doubt"]) == ("BP1A1284", "")
    assert deliver_events(all_events_webhook, webhook_receiver) == [
        ("match.watch", None),
        ("entry.created", None),
        ("match.withdrawn", None),
        ("entry.corrected", {"plate": "BP1A1284", "state": "accepted"}),
    ]
