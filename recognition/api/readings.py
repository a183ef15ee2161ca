from typing import Any

from django.db.models import Exists, OuterRef, QuerySet
from django.http import FileResponse
from django_filters import BooleanFilter, CharFilter, ChoiceFilter, FilterSet
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.mixins import ListModelMixin, RetrieveModelMixin
from rest_framework.request import Request
from rest_framework.reverse import reverse

from recognition.api.base import BaseViewSet, IdFilter, SinceFilter, UntilFilter
from recognition.api.photos import IMAGE_RESPONSES, BoxField, ColourField, VehicleTypeField
from recognition.models import Photo, Reading
from recognition.models.photo import VIEW_PERMISSIONS
from recognition.models.reading import DOUBT_LABELS
from recognition.photos import thumbnails
from recognition.web.file_responses import build_thumbnail_response


class CandidateSerializer(serializers.Serializer[Any]):
    text = serializers.CharField()
    confidence = serializers.FloatField()


class ReadingSerializer(serializers.ModelSerializer[Reading]):
    text = serializers.CharField(help_text="A reviewer's word if there is one, else the model's.")
    display = serializers.CharField(source="__str__")
    box = BoxField(allow_null=True)
    vehicle_box = BoxField(allow_null=True)
    vehicle_type = VehicleTypeField(source="vehicle_attributes.type")
    vehicle_colour = ColourField(source="vehicle_attributes.colour")
    background_colour = ColourField(source="plate_colours.background")
    text_colour = ColourField(source="plate_colours.text")
    candidates = serializers.SerializerMethodField()
    review = serializers.IntegerField(source="verdict_id", allow_null=True)
    is_queued = serializers.SerializerMethodField()
    crop_url = serializers.SerializerMethodField()

    class Meta:
        model = Reading
        fields = [
            "id", "photo", "entry", "at", "text", "display", "model_text", "raw_text", "confidence", "candidates",
            "doubt", "box", "vehicle_box", "model_version", "review", "is_queued", "is_spot_check", "crop_url",
            "vehicle_type", "vehicle_colour", "background_colour", "text_colour",
        ]  # fmt: skip

    @extend_schema_field(CandidateSerializer(many=True))
    def get_candidates(self, reading: Reading) -> list[dict[str, Any]]:
        return [{"text": text, "confidence": confidence} for text, confidence in reading.candidates]

    def get_is_queued(self, reading: Reading) -> bool:
        return reading.urgency > 0

    def get_crop_url(self, reading: Reading) -> str:
        return reverse("api:reading-crop", [reading.pk], request=self.context["request"])


class ReadingFilterSet(FilterSet):  # type: ignore[misc]
    photo = IdFilter("photo_id")
    entry = IdFilter("entry_id")
    camera = CharFilter("photo__camera__name", "iexact")
    doubt = ChoiceFilter(choices=[*DOUBT_LABELS.items()])
    reviewed = BooleanFilter("verdict", "isnull", exclude=True)
    since = SinceFilter("at")
    until = UntilFilter("at")


class ReadingViewSet(ListModelMixin, RetrieveModelMixin, BaseViewSet[Reading]):
    """One plate in one photo, or a vehicle on which none was found."""

    read_permissions = [*VIEW_PERMISSIONS.values()]
    serializer_class = ReadingSerializer
    filterset_class = ReadingFilterSet

    def get_queryset(self) -> QuerySet[Reading]:
        photo = Photo.objects.filter_visible(self.user_permissions).filter(pk=OuterRef("photo"))
        return Reading.objects.filter(Exists(photo)).prefetch_related("verdict")  # SQLite would sort a whole join

    @extend_schema(responses=IMAGE_RESPONSES)
    @action(detail=True, url_path="crop", url_name="crop")
    def get_crop(self, request: Request, pk: str) -> FileResponse:
        """Returns a JPEG crop of the plate, or of the vehicle if there is no plate box."""
        reading = self.get_object()
        return build_thumbnail_response(reading.photo, thumbnails.get_crop_name(reading))
