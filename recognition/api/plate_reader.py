"""Plate Recognizer's protocol, so that its clients need only a different base URL."""

import base64
import re
import time
from datetime import UTC
from typing import Any

from django.core.files.uploadedfile import UploadedFile
from django.urls import path
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema, extend_schema_field, extend_schema_serializer
from rest_framework import serializers, status
from rest_framework.exceptions import Throttled, ValidationError
from rest_framework.parsers import FormParser, MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from recognition.accounts.api_access import BasicKeyAuthentication, FixedWindowThrottle, KeyAuthentication
from recognition.accounts.roles import Permission
from recognition.api.base import BaseViewSet, OptionalDateTimeField
from recognition.api.errors import DepthLimitedJsonParser, convert_to_field_error
from recognition.api.photos import resolve_camera_name
from recognition.engine.attributes import Colour, VehicleType
from recognition.engine.geometry import Box
from recognition.engine.image import InvalidPhotoError, check_file_size
from recognition.engine.regions import ANY_CODE, ANY_REGION, Regions, describe_plate, get_region_names, parse_regions
from recognition.engine.regions.files import CODE_PATTERN
from recognition.models import Photo, Reading
from recognition.photos import synchronous_reading

BOX_EDGE_KEYS = "xmin", "ymin", "xmax", "ymax"
# The protocol has no three-wheeler and no orange, so those are reported as unknown.
PROTOCOL_VEHICLE_TYPES: dict[str | None, str] = {
    VehicleType.CAR: "Sedan",
    VehicleType.TWO_WHEELER: "Motorcycle",
    VehicleType.BUS: "Bus",
    VehicleType.TRUCK: "Big Truck",
}
PROTOCOL_COLOURS: dict[str | None, str] = {
    colour: "silver" if colour == Colour.GREY else colour.value for colour in Colour if colour != Colour.ORANGE
}


@extend_schema_field(OpenApiTypes.BINARY)
class FileOrBase64Field(serializers.Field[Any, Any, Any, Any]):
    def to_internal_value(self, data: Any) -> tuple[bytes, str]:
        if isinstance(data, UploadedFile):
            check_file_size(data.size or 0)
            return data.read(), data.name or ""
        # Form decoding turns each + into a space if the client did not percent-encode it.
        text = re.sub(r"^data:[^,]{0,100},|[\r\n]", "", str(data)).replace(" ", "+")
        try:
            return base64.b64decode(text, altchars=b"-_", validate=True), "upload"
        except ValueError:
            raise InvalidPhotoError(_("Send a file, or a photo in base64.")) from None


def _resolve_region_code(code: str) -> str:
    """The code itself if it has a region file, else its country's, else `any`, as its format cannot be checked."""
    return next(
        (candidate for candidate in (code, code.partition("-")[0]) if candidate in get_region_names()), ANY_CODE
    )


@extend_schema_field({"type": "array", "items": {"type": "string"}})
class RegionCodesField(serializers.Field[Any, Any, Any, Any]):
    """Accepts a repeated form field, a JSON array or a comma-separated string. Ignores a value that is not a code."""

    def get_value(self, dictionary: Any) -> Any:
        return dictionary.getlist(self.field_name) if hasattr(dictionary, "getlist") else super().get_value(dictionary)

    def to_internal_value(self, data: Any) -> Regions | None:
        values = data if isinstance(data, list) else [data]
        tokens = {token for value in values if isinstance(value, str) for token in re.findall(r"[\w-]+", value.lower())}
        codes = {_resolve_region_code(token) for token in tokens if token == ANY_CODE or CODE_PATTERN.fullmatch(token)}
        return parse_regions(sorted(codes)) if codes else None


class PlateUploadSerializer(serializers.Serializer[Any]):
    """`mmc` and `config` are accepted and ignored."""

    upload = FileOrBase64Field(error_messages={"required": gettext_lazy("Send the photo as `upload`.")})
    camera_id = serializers.CharField(max_length=100, default=None, allow_blank=True, allow_null=True)
    timestamp = OptionalDateTimeField(default_timezone=UTC, help_text="Without an offset, in UTC.")
    regions = RegionCodesField(
        default=None,
        allow_null=True,
        help_text="Replaces the site's expected regions for this photo. A code with no region file allows any format.",
    )

    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, dict) and data.get("upload_url"):
            raise ValidationError({"upload_url": [_("The site fetches no address. Send the photo as `upload`.")]})
        return super().to_internal_value(data)


@extend_schema_serializer(component_name="Edges")
class BoxEdgesSerializer(serializers.Serializer[Any]):
    xmin = serializers.IntegerField()
    ymin = serializers.IntegerField()
    xmax = serializers.IntegerField()
    ymax = serializers.IntegerField()


class ScoredSerializer(serializers.Serializer[Any]):
    score = serializers.FloatField()


@extend_schema_serializer(component_name="ReadText")
class PlateCandidateSerializer(ScoredSerializer):
    plate = serializers.CharField(help_text="In lower case, without separators.")


class RegionSerializer(ScoredSerializer):
    code = serializers.CharField(help_text="The country whose format the text has; `unknown` for none or several.")


@extend_schema_serializer(component_name="Carrier")
class ResultVehicleSerializer(ScoredSerializer):
    type = serializers.CharField(help_text="`Sedan` for any car, `Motorcycle`, `Bus`, `Big Truck` or `Unknown`.")
    box = BoxEdgesSerializer()


class ResultColourSerializer(ScoredSerializer):
    color = serializers.CharField(help_text="The vehicle's: `silver` for grey, and `unknown` for orange or none.")


@extend_schema_serializer(component_name="Result")
class ResultSerializer(PlateCandidateSerializer):
    dscore = serializers.FloatField()
    box = BoxEdgesSerializer()
    region = RegionSerializer()
    vehicle = ResultVehicleSerializer()
    color = ResultColourSerializer(many=True)
    candidates = PlateCandidateSerializer(many=True)
    needs_review = serializers.BooleanField()


class UsageSerializer(serializers.Serializer[Any]):
    calls = serializers.IntegerField(help_text="In this minute.")
    max_calls = serializers.IntegerField()


class PlateReaderSerializer(serializers.Serializer[Any]):
    """Describes the response in the schema only. The view builds it directly, which has lower latency."""

    processing_time = serializers.FloatField()
    results = ResultSerializer(many=True)
    filename = serializers.CharField()
    version = serializers.IntegerField()
    camera_id = serializers.CharField(allow_null=True)
    timestamp = serializers.DateTimeField()
    image_width = serializers.IntegerField()
    image_height = serializers.IntegerField()
    usage = UsageSerializer()
    photo = serializers.IntegerField(help_text="Its id under `photos/`.")


def _map_to_upload(box: Box, photo: Photo) -> Box:
    """Undoes the camera's rotation, as clients draw boxes on the image that they sent."""
    return box.rotate_in_frame(-photo.rotation, Box(0, 0, photo.width or 0, photo.height or 0))


def _serialise_box(box: Box | None, photo: Photo) -> dict[str, int]:
    return dict(zip(BOX_EDGE_KEYS, _map_to_upload(box, photo).round_edges() if box else (0, 0, 0, 0), strict=True))


def _serialise_reading(reading: Reading, photo: Photo, regions: Regions | None) -> dict[str, Any]:
    score = 1.0 if reading.verdict else round(reading.confidence, 3)
    codes = describe_plate(reading.text, regions or ANY_REGION).region_codes or reading.description.region_codes
    code = codes[0] if len(codes) == 1 else None
    alternatives = [] if reading.verdict else [pair for pair in reading.candidates if pair[0] not in {"", reading.text}]
    attributes = reading.vehicle_attributes
    vehicle_type, colour = PROTOCOL_VEHICLE_TYPES.get(attributes.type), PROTOCOL_COLOURS.get(attributes.colour)
    return {
        "plate": reading.text.lower(),
        "score": score,
        "dscore": round(reading.box_confidence, 3),
        "box": _serialise_box(reading.plate, photo),
        "region": {"code": code or "unknown", "score": score if code else 0.0},
        "vehicle": {
            "type": vehicle_type or "Unknown",
            "score": round(attributes.type_confidence if vehicle_type else reading.vehicle_confidence or 0.0, 3),
            "box": _serialise_box(reading.vehicle, photo),
        },
        "color": [{"color": colour or "unknown", "score": round(attributes.colour_confidence, 3) if colour else 0.0}],
        "candidates": [
            {"plate": text.lower(), "score": round(confidence, 3)}
            for text, confidence in [(reading.text, score), *alternatives]
        ],
        "needs_review": bool(reading.unresolved_doubt),
    }


class PlateReaderView(BaseViewSet[Photo]):
    read_permissions = write_permissions = [Permission.OPERATE_GATE]
    camera_actions = ["create"]
    authentication_classes = [KeyAuthentication, BasicKeyAuthentication]
    parser_classes = [MultiPartParser, FormParser, DepthLimitedJsonParser]

    @extend_schema(request=PlateUploadSerializer, responses={201: PlateReaderSerializer})
    def create(self, request: Request) -> Response:
        """Plate Recognizer's protocol: reads a gate photo synchronously, stores it, and returns its plates."""
        start_time = time.perf_counter()
        try:
            with convert_to_field_error("upload", InvalidPhotoError):
                body = self.validate_body(PlateUploadSerializer)
                (data, name), camera = body["upload"], resolve_camera_name(request, body["camera_id"] or "")
                photo, readings = synchronous_reading.read_photo_synchronously(
                    data, name, camera, body["timestamp"], body["regions"]
                )
        except synchronous_reading.ReaderBusyError:
            raise Throttled(1, _("The site is reading too many photos at once.")) from None
        upload_frame = _map_to_upload(Box(0, 0, photo.width or 0, photo.height or 0), photo)
        payload = {
            "results": [
                _serialise_reading(reading, photo, body["regions"])
                for reading in readings
                if reading.box and reading.text
            ],
            "filename": photo.name,
            "version": 1,
            "camera_id": body["camera_id"] or None,
            "timestamp": photo.captured_at.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
            "image_width": upload_frame.width,
            "image_height": upload_frame.height,
            "usage": {
                "calls": FixedWindowThrottle.get_request_count(request),
                "max_calls": FixedWindowThrottle.get_rate_limit(request),
            },
            "photo": photo.pk,
        }
        milliseconds = round(1000 * (time.perf_counter() - start_time), 3)
        return Response({"processing_time": milliseconds, **payload}, status.HTTP_201_CREATED)


urlpatterns = [
    path("v1/plate-reader/", PlateReaderView.as_view({"post": "create"})),
    # Some clients omit the trailing slash, and a redirect would drop the upload.
    path("v1/plate-reader", PlateReaderView.as_view({"post": "create"}, schema=None)),
]
