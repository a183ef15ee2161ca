from typing import Any

from django.db.models import QuerySet
from django.http import FileResponse
from django.utils.translation import gettext_lazy as _
from django_filters import CharFilter, ChoiceFilter, FilterSet
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers, status
from rest_framework.decorators import action
from rest_framework.exceptions import PermissionDenied
from rest_framework.mixins import ListModelMixin, RetrieveModelMixin
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.reverse import reverse

from recognition import jobs
from recognition.accounts.api_access import get_api_key
from recognition.api.base import (
    BaseViewSet,
    IdField,
    OptionalDateTimeField,
    SinceFilter,
    UntilFilter,
    UnvalidatedFileField,
)
from recognition.api.errors import convert_to_field_error
from recognition.engine.attributes import Colour, VehicleType
from recognition.engine.geometry import Box
from recognition.engine.image import InvalidPhotoError, check_file_size
from recognition.engine.results import Detection, serialise_plate, serialise_vehicle
from recognition.models import Camera, Photo, Reading
from recognition.models.photo import UPLOAD_PERMISSIONS, VIEW_PERMISSIONS, Purpose, get_permitted_purposes
from recognition.photos import ingestion
from recognition.web.file_responses import build_original_response, build_thumbnail_response
from recognition.webhooks.serializers import EntrySerializer

IMAGE_RESPONSES = {(200, "image/*"): OpenApiTypes.BINARY}


class BoxField(serializers.ListField):
    def __init__(self, **options: Any) -> None:
        help_text = "x0, y0, x1, y1, in upright pixels; the far edges are exclusive."
        super().__init__(child=serializers.IntegerField(), min_length=4, max_length=4, help_text=help_text, **options)


class VehicleTypeField(serializers.ChoiceField):
    def __init__(self, **options: Any) -> None:
        super().__init__([item.value for item in VehicleType], allow_null=True, help_text="Null if unknown.", **options)


class ColourField(serializers.ChoiceField):
    def __init__(self, **options: Any) -> None:
        super().__init__([item.value for item in Colour], allow_null=True, help_text="Null if unknown.", **options)


class PlateSerializer(serializers.Serializer[Any]):
    text = serializers.CharField(help_text="Empty if it could not be read.")
    display = serializers.CharField()
    confidence = serializers.FloatField()
    needs_review = serializers.BooleanField()
    doubt = serializers.CharField(allow_null=True)
    box = BoxField()
    vehicle_box = BoxField(allow_null=True)
    country = serializers.CharField(allow_null=True)
    region = serializers.CharField(allow_null=True)
    ownership = serializers.CharField(allow_null=True)
    background_colour = ColourField()
    text_colour = ColourField()
    vehicle_type = VehicleTypeField()
    vehicle_colour = ColourField()


class VehicleSerializer(serializers.Serializer[Any]):
    box = BoxField()
    confidence = serializers.FloatField()
    needs_review = serializers.BooleanField()
    type = VehicleTypeField()
    colour = ColourField()


class UploadSerializer(serializers.Serializer[Any]):
    image = UnvalidatedFileField(error_messages={"required": _("Send the photo as a multipart file named `image`.")})
    camera = serializers.CharField(max_length=100, default="", allow_blank=True, help_text="A new name makes one.")
    camera_id = serializers.PrimaryKeyRelatedField(
        queryset=Camera.objects.all(),
        pk_field=IdField(),
        default=None,
        allow_null=True,
        help_text="In place of the name.",
    )
    captured_at = OptionalDateTimeField(help_text="Without an offset, in the site's zone.")
    purpose = serializers.ChoiceField(Purpose.choices, default=Purpose.GATE)
    live = serializers.BooleanField(default=True, help_text="False for a batch or an archive, which opens no barrier.")


class PhotoEntrySerializer(EntrySerializer):
    class Meta(EntrySerializer.Meta):
        fields = ["id", "plate", "is_foreground", "decision"]


class PhotoSerializer(serializers.ModelSerializer[Photo]):
    camera = serializers.CharField(source="camera.name")
    rotation = serializers.IntegerField(help_text="Clockwise degrees from the original to the upright photo.")
    image_url = serializers.SerializerMethodField()
    is_live = serializers.BooleanField(help_text="It showed the gate as it was on arrival.")
    entries = serializers.SerializerMethodField()
    plates = serializers.SerializerMethodField()
    vehicles = serializers.SerializerMethodField()

    class Meta:
        model = Photo
        fields = [
            "id", "status", "error", "name", "camera", "purpose", "captured_at", "time_source", "time_is_doubtful",
            "received_at", "width", "height", "rotation", "image_url", "plates", "vehicles", "is_live", "entries",
        ]  # fmt: skip

    def get_image_url(self, photo: Photo) -> str:
        return reverse("api:photo-image", [photo.pk], request=self.context["request"])

    @extend_schema_field(PhotoEntrySerializer(many=True))
    def get_entries(self, photo: Photo) -> Any:
        entries = {reading.entry_id: reading.entry for reading in photo.readings.all() if reading.entry}
        return PhotoEntrySerializer([*entries.values()], many=True).data

    @extend_schema_field(PlateSerializer(many=True))
    def get_plates(self, photo: Photo) -> list[dict[str, Any]]:
        return [
            serialise_plate(
                reading.text,
                reading.confidence,
                reading.unresolved_doubt,
                reading.plate,
                reading.vehicle,
                reading.plate_colours,
                reading.vehicle_attributes,
            )
            for reading in photo.readings.all()
            if reading.plate and not reading.is_dismissed
        ]

    @extend_schema_field(VehicleSerializer(many=True))
    def get_vehicles(self, photo: Photo) -> list[dict[str, Any]]:
        readings = photo.readings.all()
        readable_vehicles = {reading.vehicle for reading in readings if reading.text}
        best_readings: dict[Box, Reading] = {}
        for reading in readings:
            if reading.vehicle:
                best_readings.setdefault(reading.vehicle, reading)
        return [
            serialise_vehicle(
                Detection(box, reading.vehicle_confidence or 0),
                reading.vehicle_attributes,
                box not in readable_vehicles,
            )
            for box, reading in best_readings.items()
        ]


class PhotoFilterSet(FilterSet):  # type: ignore[misc]
    camera = CharFilter("camera__name", "iexact")
    status = ChoiceFilter(choices=Photo.Status.choices)
    purpose = ChoiceFilter(choices=Purpose.choices)
    since = SinceFilter("captured_at")
    until = UntilFilter("captured_at")


def resolve_camera_name(request: Request, requested_name: str) -> str:
    """Returns the name of the upload's camera. Raises PermissionDenied if the key is scoped to another camera."""
    key = get_api_key(request)
    if not key or not key.camera:
        return requested_name
    if " ".join(requested_name.split()).casefold() not in {"", key.camera.name.casefold()}:
        raise PermissionDenied(_("This key is for the camera “%s”. Name that one, or none.") % key.camera)
    return key.camera.name


class PhotoViewSet(ListModelMixin, RetrieveModelMixin, BaseViewSet[Photo]):
    read_permissions = [*VIEW_PERMISSIONS.values()]
    write_permissions = [*UPLOAD_PERMISSIONS.values()]
    camera_actions = ["create", "retrieve"]
    serializer_class = PhotoSerializer
    filterset_class = PhotoFilterSet
    parser_classes = [MultiPartParser]

    def get_queryset(self) -> QuerySet[Photo]:
        photos, key = Photo.objects.filter_visible(self.user_permissions).prefetch_readings(), get_api_key(self.request)
        return photos.filter(camera=key.camera) if key and key.camera else photos

    def _check_purpose(self, purpose: str) -> None:
        if purpose not in get_permitted_purposes(UPLOAD_PERMISSIONS, self.user_permissions):
            raise PermissionDenied(_("Your role may not upload %s photos.") % purpose)

    @extend_schema(request=UploadSerializer, responses={200: PhotoSerializer, 201: PhotoSerializer})
    def create(self, request: Request) -> Response:
        """Queues a photo. Idempotent: the same bytes from the same camera return 200 with the existing photo."""
        fields = self.validate_body(UploadSerializer)
        self._check_purpose(fields["purpose"])
        image, camera = fields.pop("image"), fields.pop("camera_id")
        fields["camera"] = resolve_camera_name(request, camera.name if camera else fields["camera"])
        with convert_to_field_error("image", InvalidPhotoError):
            check_file_size(image.size)
            photo, is_new = ingestion.ingest_photo(image.read(), image.name, **fields)
        return self.build_response(photo, status.HTTP_201_CREATED if is_new else status.HTTP_200_OK)

    @extend_schema(responses=IMAGE_RESPONSES)
    @action(detail=True, url_path="image", url_name="image")
    def get_image(self, request: Request, pk: str) -> FileResponse:
        """Returns the original file, unmodified."""
        return build_original_response(self.get_object())

    @extend_schema(responses=IMAGE_RESPONSES)
    @action(detail=True, url_path="preview", url_name="preview")
    def get_preview(self, request: Request, pk: str) -> FileResponse:
        """Returns a downscaled, upright JPEG. Available once the photo is read."""
        return build_thumbnail_response(self.get_object(), "preview")

    @extend_schema(request=None)
    @action(["POST"], detail=True, url_path="retry", url_name="retry")
    def retry_photo(self, request: Request, pk: str) -> Response:
        """Requeues a failed photo."""
        photo = self.get_object()
        self._check_purpose(photo.purpose)
        jobs.retry_photo(photo)
        return self.build_response(photo)
