from datetime import timedelta

import numpy as np
import pytest
from django.urls import reverse
from django.utils import timezone
from PIL import Image

from annotation.models import Annotation, Rank
from recognition.accounts.roles import Role
from tests.support import photos
from tests.support.labels import PLATE_BOX, create_photo_with_reading, replace_boxes


def create_photo(name, text, confidence=0.999, scene=0, **fields):
    """Photos with one `scene` differ only by noise."""
    cells = np.random.default_rng(scene).integers(30, 220, (4, 8)).repeat(25, 0).repeat(25, 1)
    noise = np.random.default_rng(list(name.encode())).integers(0, 20, cells.shape)
    data = photos.encode_image(Image.fromarray((cells + noise).astype(np.uint8)))
    return create_photo_with_reading(name, confidence=confidence, data=data, model_text=text, **fields)


def list_queue(client, **filters):
    return [photo.name.removesuffix(".jpg") for photo in client.get("/annotate/", filters).context["page"]]


def test_queue_order_duplicates_and_filters(log_in, db, django_assert_max_num_queries):
    client = log_in(name="first")
    replace_boxes(client, create_photo("verified", "BP1A1234"), [PLATE_BOX], state="verified")
    replace_boxes(log_in(name="second"), create_photo("draft", "BP2B0000"), [PLATE_BOX])
    create_photo("duplicate", "BP1A1234")
    create_photo("disagreeing", "BP1A1284")
    background = create_photo("familiar", "BT3C5555").readings.get()
    background.pk, background.part, background.confidence = None, "background", 0.1
    background.save()
    create_photo("new-scene", "BG4D6666", scene=1)
    create_photo("new-pattern", "MH01DE2700")
    create_photo("no-plate", "", confidence=0, box=None)
    create_photo("uncertain", "BP5E7777", confidence=0.92, doubt="unsure")
    client.post(reverse("send-to-annotation", args=[create_photo("review", "BP6F8888", purpose="gate").pk]))
    expected = ["review", "draft", "disagreeing", "uncertain", "no-plate", "new-pattern", "new-scene", "familiar"]
    assert list_queue(client) == expected
    assert list_queue(client, show="duplicates") == ["duplicate"]
    assert list_queue(client, confidence="medium") == ["uncertain"]
    assert list_queue(client, camera=background.photo.camera_id, dataset="deleted") == expected[1:]
    assert list_queue(client, annotator=client.user.pk, camera=background.photo.camera_id) == ["draft"]
    assert list_queue(client, annotator=client.user.pk, show="verified") == []
    with django_assert_max_num_queries(14):
        assert "Read otherwise in a similar photo" in client.get("/annotate/").text

    replace_boxes(client, create_photo("same-scene", "BG9Z9999", scene=1), [], state="verified")
    list_queue(client)
    Rank.objects.update(priority=0, ranked_at=timezone.now() - timedelta(minutes=2))
    assert list_queue(client)[:4] == expected[:4]
    assert Rank.objects.get(photo__name="new-scene.jpg").reason == ""


def build_grid_form(response):
    """Returns the fields that a browser would submit from the unchanged page."""
    form = {"photo": [], "verify": []}
    for tile in response.context["tiles"]:
        pk = tile["photo"].pk
        form["photo"].append(pk)
        form["verify"] += [pk] if tile["is_checked"] else []
        form |= {f"content-{pk}": tile["content"]} | {f"text-{pk}-{key}": text for key, text, _url in tile["plates"]}
    return form


@pytest.fixture
def small_grid(monkeypatch):
    monkeypatch.setattr("annotation.views.grid.TILE_COUNT", 5)


def test_grid_verifies_only_unchanged_checked_photos_and_undoes_only_its_own(log_in, db, small_grid):
    confidences = {"unchecked": 0.1, "corrected": 0.6, "invalid": 0.7, "changed": 0.8, "later": 0.9, "other": 0.99}
    rows = {name: create_photo(name, name.upper(), confidence) for name, confidence in confidences.items()}
    form = build_grid_form(log_in(Role.ANNOTATOR).get("/annotate/grid/"))
    assert build_grid_form(log_in().get("/annotate/grid/"))["photo"] == [rows["other"].pk]
    replace_boxes(log_in(), rows["changed"], [PLATE_BOX])
    for name, text in {"corrected": "bp-1 a1", "invalid": "é"}.items():
        form[next(key for key in form if key.startswith(f"text-{rows[name].pk}-"))] = text
    client = log_in(Role.ANNOTATOR)
    client.post("/annotate/grid/", form)
    page = client.post("/annotate/grid/", form, follow=True)
    assert "changed.jpg was not verified. Somebody else" in page.text
    assert build_grid_form(page)["photo"] == [rows["changed"].pk, rows["invalid"].pk]
    verified = Annotation.objects.filter_verified()
    assert [item.box_labels[0].text for item in verified.order_by("pk")] == ["BP1A1", "LATER"]
    replace_boxes(client, rows["later"], [], "verified")
    page = client.post("/annotate/grid/", {"undo": ""}, follow=True)
    assert [item.pk for item in verified.all()] == [rows["later"].pk]
    assert build_grid_form(page)["photo"][0] == rows["corrected"].pk
