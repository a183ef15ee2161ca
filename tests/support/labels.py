"""Training photos with fixed readings, and the editor's requests."""

from uuid import uuid4

from annotation.views.labels import get_owner_key
from recognition.models import Photo, Reading
from recognition.photos import ingestion
from tests.support.datasets import make_jpeg

PLATE_BOX = {"kind": "plate", "box": [20, 40, 60, 60], "text": "BP1A1234"}
VEHICLE_BOX = {"kind": "vehicle", "box": [0, 0, 150, 100], "text": ""}


def create_photo_with_reading(shade=0, purpose="training", confidence=0.5, data=None, **fields):
    """Creates a photo with a fixed reading that does not depend on the model. `fields` override the reading's."""
    photo, _ = ingestion.ingest_photo(data or make_jpeg(shade), f"{shade}.jpg", "North gate", purpose)
    Photo.objects.filter(pk=photo.pk).update(status="done", width=200, height=100)
    defaults = {"box": PLATE_BOX["box"], "vehicle_box": VEHICLE_BOX["box"], "model_text": PLATE_BOX["text"]}
    Reading.objects.create(
        photo=photo, at=photo.captured_at, confidence=confidence, box_confidence=0.9, **defaults | fields
    )
    return photo


def get_document(client, photo):
    return client.get(f"/annotate/{photo.pk}/labels/").json()


def build_operation(before, boxes, state="draft", **fields):
    """Returns the operation that replaces the boxes of `before`. A box without an id gets a new one."""
    after = {"boxes": [{"id": uuid4().hex} | box for box in boxes], "boxed": ["plate", "vehicle"], "state": state}
    return {"id": uuid4().hex, "before": before, "after": after, **fields}


def send_operations(client, photo, *operations, user=None):
    url = f"/annotate/{photo.pk}/labels/?owner={get_owner_key(user or client.user)}"
    return client.patch(url, {"operations": operations}, "application/json")


def replace_boxes(client, photo, boxes, state="draft"):
    return send_operations(client, photo, build_operation(get_document(client, photo), boxes, state))
