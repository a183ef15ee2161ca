from typing import Any

from django.db import transaction
from django.db.models import F, Q, QuerySet
from django.utils.translation import gettext as _
from django_filters import CharFilter, ChoiceFilter, FilterSet, NumberFilter
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status
from rest_framework.decorators import action
from rest_framework.exceptions import ValidationError
from rest_framework.mixins import ListModelMixin, RetrieveModelMixin
from rest_framework.request import Request
from rest_framework.response import Response

from annotation.formats.records import DatasetError
from annotation.labels import editing, ranking, suggestions, work_queue
from annotation.labels.serializers import BoxLabelSerializer, LabelsSerializer
from annotation.models import State, Version, get_training_photos
from recognition.accounts.roles import Permission
from recognition.api.base import BaseViewSet, IdField, IdFilter, PriorityPagination
from recognition.api.errors import ConflictError, convert_to_field_error
from recognition.models import Photo
from recognition.models.photo import Purpose

PRIORITY_SCALE = 10_000
EMPTY_ANNOTATION = {"state": State.DRAFT, "revision": 0, "side": "", "boxed": [], "box_labels": []}


class VersionSerializer(serializers.ModelSerializer[Version]):
    author = serializers.CharField(source="author.username", allow_null=True)
    boxes = BoxLabelSerializer(source="box_labels", many=True, read_only=True)

    class Meta:
        model = Version
        fields = ["saved_at", "author", "origin", "state", "boxes"]


class AnnotationSerializer(serializers.ModelSerializer[Photo]):
    photo = serializers.IntegerField(source="pk")
    datasets: Any = serializers.PrimaryKeyRelatedField(many=True, read_only=True)
    state = serializers.CharField(source="labels.state")
    revision = serializers.IntegerField(source="labels.revision", help_text="0 until labels are stored.")
    side = serializers.CharField(source="labels.side", help_text="`train` or `test`, once it is verified.")
    boxed = serializers.ListField(
        source="labels.boxed", child=serializers.CharField(), help_text="The classes that are completely boxed."
    )
    boxes = BoxLabelSerializer(source="labels.box_labels", many=True)

    class Meta:
        model = Photo
        fields = [
            "photo", "name", "status", "width", "height", "datasets", "state", "revision", "side", "boxed", "boxes",
        ]  # fmt: skip

    def to_representation(self, instance: Any) -> dict[str, Any]:
        instance.labels = getattr(instance, "annotation", EMPTY_ANNOTATION)
        return super().to_representation(instance)


class AnnotationFilterSet(FilterSet):  # type: ignore[misc]
    dataset = IdFilter("datasets__id")
    camera = CharFilter("camera__name", lookup_expr="iexact")
    state = ChoiceFilter(choices=State.choices, method="filter_by_state")
    annotator = CharFilter("annotation__versions__author__username", distinct=True)
    min_confidence = NumberFilter("rank__confidence", lookup_expr="gte")
    max_confidence = NumberFilter("rank__confidence", lookup_expr="lte")

    def filter_by_state(self, photos: QuerySet[Photo], name: str, state: str) -> QuerySet[Photo]:
        return photos.filter(Q(annotation__state=state) | (Q(annotation=None) if state == State.DRAFT else Q()))


class GatePhotoSerializer(serializers.Serializer[Any]):
    photo = IdField(help_text="A gate photo's id; in the response, its copy's.")


class TextSerializer(serializers.Serializer[Any]):
    text = serializers.CharField()
    confidence = serializers.FloatField()


class AnnotationViewSet(ListModelMixin, RetrieveModelMixin, BaseViewSet[Photo]):
    """The labels of training photos, by the photo's id."""

    read_permissions = write_permissions = [Permission.ANNOTATE]
    serializer_class = AnnotationSerializer
    filterset_class = AnnotationFilterSet

    def get_queryset(self) -> QuerySet[Photo]:
        photos = work_queue.get_queue_photos(None) if self.action == "list_queue" else get_training_photos()
        return photos.select_related("annotation").prefetch_related("annotation__labels", "datasets")

    def _get_processed_photo(self) -> Photo:
        """Reads the photo if it is queued. Raises ConflictError if it failed or a worker holds its job."""
        photo = self.get_object()
        suggestions.read_photo_if_queued(photo)
        if photo.status == Photo.Status.FAILED:
            raise ConflictError(photo.error)
        if photo.status == Photo.Status.QUEUED:
            raise ConflictError(_("A worker is reading this photo. Ask again in a moment."))
        return photo

    @extend_schema(request=LabelsSerializer)
    def update(self, request: Request, pk: str) -> Response:
        """Replaces the photo's labels. Returns 409 if they have changed since `revision`."""
        photo = self._get_processed_photo()
        with convert_to_field_error("boxes", DatasetError):
            payload = self.validate_body(LabelsSerializer, photo=photo)
        with transaction.atomic():  # the response must not include a concurrent save
            if not editing.save_labels(photo, payload, self.user):
                raise ConflictError(_("The labels have changed since that revision. Fetch them again."))
            return self.build_response(self.get_object())

    @extend_schema(responses=AnnotationSerializer(many=True))
    @action(detail=False, pagination_class=PriorityPagination, url_path="queue", url_name="queue")
    def list_queue(self, request: Request) -> Response:
        """The photos still to be verified, the most useful first."""
        ranking.refresh_small_ranking()
        sort_key = PriorityPagination.build_sort_key(F("priority") * PRIORITY_SCALE, -F("id"))
        return self.build_paginated_response(self.get_queryset().annotate(sort_key=sort_key))

    @extend_schema(responses=BoxLabelSerializer(many=True))
    @action(detail=True, pagination_class=None, filterset_class=None, url_path="suggestions", url_name="suggestions")
    def list_suggestions(self, request: Request, pk: str) -> Response:
        """The model's boxes."""
        return Response(BoxLabelSerializer(suggestions.get_suggestions(self._get_processed_photo()), many=True).data)

    @extend_schema(responses=VersionSerializer(many=True))
    @action(
        detail=True, serializer_class=VersionSerializer, filterset_class=None, url_path="versions", url_name="versions"
    )
    def list_versions(self, request: Request, pk: str) -> Response:
        """The boxes as each person or import left them."""
        return self.build_paginated_response(
            Version.objects.filter(annotation=self.get_object().pk).select_related("author")
        )

    @extend_schema(request=BoxLabelSerializer, responses=TextSerializer)
    @action(["POST"], detail=True, url_path="read", url_name="read")
    def read_plate(self, request: Request, pk: str) -> Response:
        """What the model reads in a box. Nothing is stored."""
        photo = self._get_processed_photo()
        with convert_to_field_error("box", DatasetError):
            box = self.validate_body(BoxLabelSerializer, photo=photo).box
        return Response(TextSerializer(suggestions.read_plate(photo, box)).data)

    @extend_schema(request=GatePhotoSerializer, responses={201: GatePhotoSerializer})
    @action(
        ["POST"],
        detail=False,
        url_path="from-gate",
        url_name="from-gate",
        read_permissions=[Permission.REVIEW],
        write_permissions=[Permission.REVIEW],
    )
    def copy_from_gate(self, request: Request) -> Response:
        """Puts a copy of a gate photo at the top of the annotators' queue."""
        pk = self.validate_body(GatePhotoSerializer)["photo"]
        source = Photo.objects.filter(pk=pk, purpose=Purpose.GATE, status=Photo.Status.DONE).first()
        if not source:
            raise ValidationError({"photo": [_("No gate photo with this id has been read.")]})
        return Response({"photo": editing.copy_from_gate(source, self.user).pk}, status.HTTP_201_CREATED)
