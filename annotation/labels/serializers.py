"""Validation and JSON forms of labels, for the editor, the grid and the API. The context must contain `photo`."""

from typing import Any

from django.utils.translation import gettext as _
from drf_spectacular.utils import extend_schema_serializer
from rest_framework import serializers

from annotation.formats import records
from annotation.formats.records import CLASSES, MAX_BOXES_PER_PHOTO, PLATE, BoxLabel, DatasetError
from annotation.labels.label_storage import AnnotationContent
from annotation.labels.operations import Operation
from annotation.models import State
from annotation.models.labels import MAX_KEY_LENGTH
from recognition.engine.attributes import Colour, VehicleType
from recognition.engine.geometry import Box
from recognition.models import Photo

MAX_OPERATIONS_PER_REQUEST = 50


class KeyField(serializers.SlugField):
    def __init__(self) -> None:
        super().__init__(max_length=MAX_KEY_LENGTH)


class VehicleAttributeField(serializers.ChoiceField):
    def __init__(self, choices: type[VehicleType | Colour]) -> None:
        help_text = "Only for a vehicle. Absent or null if unknown."
        super().__init__(
            [item.value for item in choices], required=False, allow_null=True, allow_blank=True, help_text=help_text
        )


@extend_schema_serializer(component_name="Mark")
class BoxLabelSerializer(serializers.Serializer[Any]):
    kind = serializers.ChoiceField(CLASSES)
    box = serializers.ListField(child=serializers.IntegerField(min_value=0), min_length=4, max_length=4)
    text = serializers.CharField(allow_blank=True, default="", max_length=100)
    vehicle_type = VehicleAttributeField(VehicleType)
    vehicle_colour = VehicleAttributeField(Colour)

    def validate(self, attrs: dict[str, Any]) -> Any:
        box, photo = Box(*attrs["box"]), self.context["photo"]
        if not box.area or box.x1 > (photo.width or 0) or box.y1 > (photo.height or 0):
            raise DatasetError(_("A box is empty, or runs off the photo."))
        if attrs["kind"] == PLATE:
            return BoxLabel(PLATE, box, records.parse_plate_text(attrs["text"]))
        return BoxLabel(attrs["kind"], box, "", attrs.get("vehicle_type") or "", attrs.get("vehicle_colour") or "")

    def to_representation(self, instance: BoxLabel) -> dict[str, Any]:
        return {"kind": instance.kind, "box": list(instance.box.round_edges()), "text": "", **instance.attributes}


class LabelsSerializer(serializers.Serializer[Any]):
    boxes = serializers.ListField(child=BoxLabelSerializer(), max_length=MAX_BOXES_PER_PHOTO)
    boxed = serializers.MultipleChoiceField(choices=CLASSES, allow_empty=False)
    state = serializers.ChoiceField(State.choices)
    revision = serializers.IntegerField()


class IdentifiedBoxSerializer(BoxLabelSerializer):
    id = KeyField()

    def validate(self, attrs: dict[str, Any]) -> tuple[str, BoxLabel]:
        return attrs["id"], super().validate(attrs)


class ContentSerializer(serializers.Serializer[Any]):
    boxes = serializers.ListField(child=IdentifiedBoxSerializer(), max_length=MAX_BOXES_PER_PHOTO)
    boxed = serializers.MultipleChoiceField(choices=CLASSES)
    state = serializers.ChoiceField(State.choices)

    def validate(self, attrs: dict[str, Any]) -> AnnotationContent:
        if len(boxes := dict(attrs["boxes"])) < len(attrs["boxes"]):
            raise DatasetError(_("Two boxes have the same id."))
        return AnnotationContent([*boxes.values()], frozenset(attrs["boxed"]), attrs["state"], [*boxes])


class OperationSerializer(serializers.Serializer[Any]):
    id = KeyField()
    before = ContentSerializer()
    after = ContentSerializer()
    supersedes = serializers.ListField(child=KeyField(), default=list, max_length=10_000)

    def validate(self, attrs: dict[str, Any]) -> Operation:
        return Operation(**attrs)


class OperationsSerializer(serializers.Serializer[Any]):
    operations = serializers.ListField(child=OperationSerializer(), min_length=1, max_length=MAX_OPERATIONS_PER_REQUEST)


def parse_payload(serializer: type[serializers.Serializer[Any]], text: str | bytes, photo: Photo | None = None) -> Any:
    """Returns the validated form of the JSON `text`. Raises DatasetError."""
    instance = serializer(data=records.parse_json(text), context={"photo": photo})
    if not instance.is_valid():
        raise DatasetError(_("These are missing or wrong: %s.") % ", ".join(instance.errors))
    return instance.validated_data


def serialise_content(content: AnnotationContent) -> dict[str, Any]:
    """Returns the JSON form that ContentSerializer parses."""
    return {
        "boxes": [{"id": key, **box_label._asdict()} for key, box_label in content.boxes_by_id.items()],
        "boxed": [kind for kind in CLASSES if kind in content.boxed],
        "state": content.state,
    }
