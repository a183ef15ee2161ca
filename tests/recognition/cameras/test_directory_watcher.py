import os
from datetime import timedelta

import pytest
from django.utils import timezone

from recognition.cameras import directory_watcher
from recognition.models import Camera, Entry, Feed, Photo, TakenFile, Video
from recognition.video.limits import VideoError
from tests.support import clips, photos


@pytest.fixture
def watched_directory(tmp_path):
    (tmp_path / "drop" / "today").mkdir(parents=True)
    return tmp_path / "drop"


@pytest.fixture
def feed(db, watched_directory, monkeypatch):
    for name in ("PHOTO_DEBOUNCE_SECONDS", "CLIP_DEBOUNCE_SECONDS", "RETRY_SECONDS"):
        monkeypatch.setattr(directory_watcher, name, 0)
    return Feed.objects.create(
        camera=Camera.objects.get_or_create_by_name("North"), kind="folder", address=str(watched_directory)
    )


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "BMP"])
def test_partial_file_is_ingested_only_when_complete(feed, watched_directory, run_read_jobs, format):
    path, content = watched_directory / "today" / f"a.{format}", photos.encode_image(photos.render_car(), format)
    watcher = directory_watcher.DirectoryWatcher(feed)
    for length in (0, len(content) // 2):
        path.write_bytes(content[:length])
        assert watcher.ingest_ready_files() == 0
    path.write_bytes(content)
    assert [
        watcher.ingest_ready_files(),
        watcher.ingest_ready_files(),
        directory_watcher.DirectoryWatcher(feed).ingest_ready_files(),
    ] == [1, 0, 0]
    run_read_jobs()
    assert (Entry.objects.get().text, path.exists()) == ("BP1A1234", True)


def test_capture_time_uses_mtime_instead_of_exif(feed, watched_directory):
    path, modified_at = (
        watched_directory / os.fsdecode(b"\xff.jpg"),
        timezone.now().replace(microsecond=0) - timedelta(hours=3),
    )
    path.write_bytes(photos.render_timestamped_jpeg("2020:01:01 00:00:00"))
    os.utime(path, (modified_at.timestamp(),) * 2)
    directory_watcher.DirectoryWatcher(feed).ingest_ready_files()
    assert Photo.objects.get().captured_at == modified_at


def test_only_ingested_files_are_deleted(feed, watched_directory, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(directory_watcher, "DECODE_TIMEOUT_SECONDS", 0)
    feed.deletes_files = True
    for path in (
        watched_directory / "a.jpg",
        watched_directory / ".b.jpg",
        watched_directory / "c.jpg.part",
        tmp_path / "private.jpg",
    ):
        path.write_bytes(photos.render_jpeg(comment=path.name))
    (watched_directory / "link.jpg").symlink_to(tmp_path / "private.jpg")
    (watched_directory / "broken.jpg").write_text("no")
    clips.write_clip(watched_directory / "clip.mp4", clips.repeat_frame(seconds=0.2))
    watcher = directory_watcher.DirectoryWatcher(feed)
    assert [watcher.ingest_ready_files(), watcher.ingest_ready_files()] == [2, 0]
    assert {path.name for path in watched_directory.iterdir()} == {
        ".b.jpg",
        "c.jpg.part",
        "link.jpg",
        "broken.jpg",
        "today",
    }
    assert (Photo.objects.get().name, Video.objects.get().job.state) == ("a.jpg", "queued")
    assert (TakenFile.objects.count(), caplog.text.count("broken.jpg")) == (1, 1)


def test_clip_is_retried_until_disk_space_is_available(feed, watched_directory, monkeypatch):
    monkeypatch.setattr(directory_watcher, "DECODE_TIMEOUT_SECONDS", 0)
    clips.write_clip(watched_directory / "clip.mp4", clips.repeat_frame(seconds=0.2))
    watcher = directory_watcher.DirectoryWatcher(feed)
    with monkeypatch.context() as patch:
        patch.setattr("recognition.infrastructure.disk.MIN_FREE_BYTES_AFTER_UPLOAD", 2**60)
        assert watcher.ingest_ready_files() == 0
    assert watcher.ingest_ready_files() == 1


def test_missing_directory_raises_video_error(feed, watched_directory):
    watched_directory.rename(watched_directory.with_name("gone"))
    with pytest.raises(VideoError, match="cannot be opened"):
        directory_watcher.DirectoryWatcher(feed).ingest_ready_files()


def test_nested_directories_are_rejected_or_read_once(feed, watched_directory, log_in):
    inner_directory, client = watched_directory / "today", log_in()
    (link := watched_directory.parent / "link").symlink_to(inner_directory)
    for address in (inner_directory, watched_directory, link, watched_directory.parent):
        form_data = {"name": "South", "direction": "out", "kind": "folder", "address": address}
        assert "both would read the same photos" in client.post("/cameras/new/", form_data).text
    inner_feed = Feed.objects.create(
        camera=Camera.objects.get_or_create_by_name("South"), kind="folder", address=str(inner_directory)
    )
    (inner_directory / "a.jpg").write_bytes(photos.render_jpeg())
    assert [directory_watcher.DirectoryWatcher(item).ingest_ready_files() for item in (feed, inner_feed)] == [0, 1]
