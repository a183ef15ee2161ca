"""Feed monitors against cameras on loopback, and the whole site against an RTSP server."""

from contextlib import closing
from datetime import timedelta
from itertools import chain
from types import SimpleNamespace

import pytest
from django.db import InterfaceError, OperationalError
from django.utils import timezone

from recognition.cameras import feed_monitor, outbox
from recognition.cameras.leases import FeedLeaseManager
from recognition.entries.linking import MIN_RETURN_GAP
from recognition.models import Camera, Entry, Feed, Observation, Photo
from tests.support import clips, photos
from tests.support.plate_lists import create_listed_plate
from tests.support.servers import wait_until
from tests.support.webhooks import list_event_plates


@pytest.fixture
def feed(transactional_db, snapshot_camera):
    details = {
        "address": snapshot_camera.address,
        "user": clips.CAMERA_USERNAME,
        "password": clips.CAMERA_PASSWORD,
        "seconds": 0.1,
    }
    return Feed.objects.create(camera=Camera.objects.get_or_create_by_name("North"), kind="snapshot", **details)


def sync_until_feed_matches(lease_manager, /, **fields):
    wait_until(lambda: lease_manager.sync_leases() or Feed.objects.filter(**fields).exists())


def test_snapshot_feed_transitions_frozen_offline_online(feed, snapshot_camera, monkeypatch, caplog):
    monkeypatch.setattr(feed_monitor, "FROZEN_SECONDS", 0.6)
    with closing(FeedLeaseManager("here")) as lease_manager:
        sync_until_feed_matches(lease_manager, state="frozen")
        snapshot_camera.status = 503
        sync_until_feed_matches(lease_manager, state="offline", problem__contains="503")
        snapshot_camera.status, snapshot_camera.body = 200, photos.render_jpeg("BT-2-B5678", 5)
        wait_until(lambda: Entry.objects.count() == 2)
        sync_until_feed_matches(lease_manager, seen_at__gte=Entry.objects.latest("at").at)
    assert list(Entry.objects.order_by("at").values_list("text", flat=True)) == ["BP1A1234", "BT2B5678"]
    assert "North is offline" in caplog.text
    assert "s3cret" not in caplog.text


def test_return_to_same_stop_line_after_another_vehicle_is_new_entry(feed, snapshot_camera, all_events_webhook):
    create_listed_plate("watch", "BP1A1234")
    with closing(FeedLeaseManager("here")) as lease_manager:
        wait_until(lambda: lease_manager.sync_leases() or Entry.objects.exists())
        first_body, snapshot_camera.body = snapshot_camera.body, photos.render_jpeg("BT-2-B5678", 5)
        # A shorter absence counts as an occlusion.
        wait_until(lambda: lease_manager.sync_leases() or Observation.objects.filter(kind="departure").exists())
        wait_until(lambda: timezone.now() - Entry.objects.earliest("at").at > MIN_RETURN_GAP)
        snapshot_camera.body = first_body
        wait_until(lambda: Entry.objects.count() == 3, 30)
    assert list_event_plates("entry.created") == ["BP1A1234", "BT2B5678", "BP1A1234"]
    assert list_event_plates("match.watch") == ["BP1A1234"] * 2


def test_lease_is_exclusive_and_failover_restores_parked_vehicles(feed, snapshot_camera):
    with closing(FeedLeaseManager("first")) as first, closing(FeedLeaseManager("second")) as second:
        sync_until_feed_matches(first, standing__0__0="BP1A1234")
        second.sync_leases()
        assert Feed.objects.get().holder == "first"
        Feed.objects.update(held_at=timezone.now() - timedelta(minutes=1))
        second.sync_leases()
        first.sync_leases()
        request_count = len(snapshot_camera.asked)
        wait_until(lambda: len(snapshot_camera.asked) > request_count + 8)
        assert Feed.objects.get().holder == "second"
        Feed.objects.update(is_on=False)
        sync_until_feed_matches(second, holder="")
    assert Photo.objects.count() == 1


def test_outbox_retries_during_database_outage(feed, monkeypatch):
    errors, store = [InterfaceError("away"), PermissionError()] * 3, outbox.store_capture

    def store_after_errors(*arguments, **options):
        if errors:
            raise errors.pop()
        return store(*arguments, **options)

    monkeypatch.setattr(outbox, "RETRY_SECONDS", 0)
    monkeypatch.setattr(outbox, "store_capture", store_after_errors)
    with closing(FeedLeaseManager("here")) as lease_manager:
        sync_until_feed_matches(lease_manager, camera__entries__text="BP1A1234")
    assert (errors, Photo.objects.count()) == ([], 1)


def test_outbox_drops_capture_after_max_attempts(monkeypatch, db):
    attempted_ids = []

    def store_or_fail(capture, *_, **__):
        attempted_ids.append(capture.track_id)
        if capture.track_id == 1:
            raise OperationalError("no such table")

    monkeypatch.setattr(outbox, "RETRY_SECONDS", 0)
    monkeypatch.setattr(outbox, "store_capture", store_or_fail)
    with closing(outbox.Outbox()) as passage_outbox:
        for track_id in (1, 2):
            passage_outbox.enqueue_capture("North", SimpleNamespace(track_id=track_id))
    assert attempted_ids == [1, 1, 1, 2]


def test_rtsp_restart_yields_one_entry_per_passage(site, rtsp_server, webhook_receiver, tmp_path):
    parked = clips.overlay_car(clips.render_road(), "BP-3-C4455", 0.17, 0.3, seed=8)
    idle = clips.write_clip(tmp_path / "idle.mp4", clips.repeat_frame(parked, 0.2))

    def write_traffic_clip(*cars):
        pictures = chain(*(clips.render_passage(printed, seed=seed, background=parked) for printed, seed in cars))
        return clips.write_clip(tmp_path / f"{cars[0][0]}.mp4", pictures)

    def get_entry_texts():
        return sorted(entry["plate"] for entry in session.get(f"{site.url}/api/v1/entries/").json()["results"])

    def wait_for_state(state):
        return wait_until(lambda: state in session.get(f"{site.url}/cameras/").text)

    site.start_server().add_user("administrator")
    session = site.create_session("administrator")
    session.headers["X-CSRFToken"] = session.cookies["csrftoken"]
    event_fields = dict.fromkeys(
        ["wants_entries", "wants_corrections", "wants_allowed", "wants_watched", "is_active"], "on"
    )
    session.post(
        f"{site.url}/admin/webhooks/webhook/add/",
        {"name": "All", "url": webhook_receiver.url, "late_after": 90} | event_fields,
    )
    for kind, plate in (("allow", "BP1A1234"), ("watch", "BT2B5678")):
        pk = session.post(f"{site.url}/api/v1/lists/", json={"name": kind, "kind": kind}).json()["id"]
        session.post(f"{site.url}/api/v1/lists/{pk}/plates/", json={"plates": [plate]})
    assert not any("cameras" in worker.cmdline() for worker in site.list_workers())
    assert not any("/av.libs/" in part.path for worker in site.list_workers() for part in worker.memory_maps())
    player = rtsp_server.publish_stream(idle)
    camera = {
        "name": "North",
        "direction": "in",
        "kind": "stream",
        "is_on": "on",
        "address": rtsp_server.get_stream_url(),
    }
    camera |= {"user": clips.CAMERA_USERNAME, "password": clips.CAMERA_PASSWORD}
    session.post(f"{site.url}/cameras/new/", camera)
    wait_for_state("Online")
    player.queue.append(write_traffic_clip(("BP-1-A1234", 3), ("BT-2-B5678", 5)))
    wait_until(lambda: "BT2B5678" in get_entry_texts())
    rtsp_server.kill()  # with that car still in view
    wait_for_state("Offline")
    rtsp_server.start()
    player = rtsp_server.publish_stream(idle)
    wait_for_state("Online")
    player.queue.append(write_traffic_clip(("BG-1-0421", 3)))
    wait_until(lambda: "BG10421" in get_entry_texts() and not player.queue)
    assert get_entry_texts() == ["BG10421", "BP1A1234", "BP3C4455", "BT2B5678"]
    assert len(session.get(f"{site.url}/api/v1/photos/").json()["results"]) == 4

    def list_events():  # departures send entry.updated
        return [event for event in webhook_receiver.events if event["type"] != "entry.updated"]

    wait_until(lambda: len(list_events()) >= 6)
    assert sorted((event["type"], event["data"]["entry"]["plate"], event["late"]) for event in list_events()) == [
        *(("entry.created", text, False) for text in get_entry_texts()),
        ("match.allow", "BP1A1234", False),
        ("match.watch", "BT2B5678", False),
    ]
    log = (site.directory / "0.log").read_text()
    assert ("North is offline" in log, "s3cret" in log, "Traceback" in log) == (True, False, False)
