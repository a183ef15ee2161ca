import html
import re
from io import BytesIO

from PIL import Image

from recognition.photos import ingestion, thumbnails
from recognition.views.photos import PAGE_SIZE
from tests.support import photos

HTMX_HEADERS = {"HX-Request": "true"}


def test_photo_list_poll_returns_204_when_unchanged(log_in, run_read_jobs):
    client = log_in()
    ingestion.ingest_photo(photos.render_jpeg(), "car.jpg")
    page = client.get("/photos/").text
    assert "No worker is running" in page
    poll_url = html.unescape(re.search(r'hx-get="(.*?)"', page)[1])
    assert client.get(poll_url, headers=HTMX_HEADERS).status_code == 204
    run_read_jobs()
    assert "BP-1-A1234" in client.get(poll_url, headers=HTMX_HEADERS).text


def test_pagination_covers_all_photos_with_bounded_queries(log_in, django_assert_max_num_queries):
    client = log_in()
    for grey_level in range(PAGE_SIZE + 3):
        ingestion.ingest_photo(photos.encode_image(Image.new("L", (8, 8), grey_level), "PNG"), "grey.png")
    with django_assert_max_num_queries(10):
        first = client.get("/photos/").context
    second = client.get("/photos/", {"before": first["next_cursor"]}).context
    assert len({*first["photos"], *second["photos"]}) == PAGE_SIZE + 3
    assert not second["next_cursor"]


def test_vehicle_without_plate_is_shown_for_review(log_in, read_photo):
    assert (
        "No plate found on this vehicle" in log_in().get(read_photo(photos.render_jpeg(None)).get_absolute_url()).text
    )


def test_preview_is_upright_and_has_no_exif(log_in, read_photo):
    photo = read_photo(photos.encode_with_orientation(photos.render_car(), 6))
    preview = Image.open(BytesIO(log_in().get(f"/photos/{photo.pk}/preview.jpg").getvalue()))
    assert preview.size == (photo.width, photo.height) == (1024, 640)
    assert not preview.getexif()


def test_missing_or_empty_thumbnail_is_regenerated(read_photo, log_in, media_directory):
    photo, client = read_photo(), log_in()
    names = ["preview", "thumbnail", thumbnails.get_crop_name(photo.readings.get())]
    first = [client.get(f"/photos/{photo.pk}/{name}.jpg").getvalue() for name in names]
    (media_directory / thumbnails.get_thumbnail_path(photo, names[0])).write_bytes(b"")
    (media_directory / thumbnails.get_thumbnail_path(photo, names[2])).unlink()
    assert [client.get(f"/photos/{photo.pk}/{name}.jpg").getvalue() for name in names] == first
    assert all(content.startswith(b"\xff\xd8") for content in first)
    assert client.get(f"/photos/{photo.pk}/1-2-3-4.jpg").status_code == 404
