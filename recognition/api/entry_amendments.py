"""The API's actions that state something about an entry, and undo it."""

from collections.abc import Callable
from typing import Any

from django.core.exceptions import ValidationError
from django.utils.translation import gettext_lazy as _
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from recognition.accounts.roles import Permission
from recognition.api.base import BaseViewSet, IdField
from recognition.entries import manual_entries, observations
from recognition.entries.search import EntrySearchForm
from recognition.models import Camera, Entry, Observation
from recognition.models.vehicle_labels import COLOUR_LABELS, VEHICLE_TYPE_LABELS
from recognition.plate_text import parse_plate_text


class CorrectionSerializer(serializers.Serializer[Any]):
    plate = serializers.CharField(source="text", max_length=40)

    def validate_plate(self, plate: str) -> str:
        return parse_plate_text(plate)


class GateSerializer(serializers.Serializer[Any]):
    camera = serializers.CharField(max_length=100, help_text="An existing camera's name.")
    direction = serializers.ChoiceField(Camera.Direction.values[:2], required=False, help_text="Else the camera's.")

    def validate_camera(self, name: str) -> Camera:
        try:
            return EntrySearchForm().fields["camera"].clean(name)
        except ValidationError:
            raise ValidationError(_("No camera has this name. `cameras/` lists them.")) from None


class MoveSerializer(GateSerializer):
    is_foreground = serializers.BooleanField(default=True)


class NoteSerializer(serializers.Serializer[Any]):
    note = serializers.CharField(max_length=200)


class VehicleCorrectionSerializer(serializers.Serializer[Any]):
    vehicle_type = serializers.ChoiceField([*VEHICLE_TYPE_LABELS.items()], required=False)
    vehicle_colour = serializers.ChoiceField([*COLOUR_LABELS.items()], source="colour", required=False)


class GuardDecisionSerializer(serializers.Serializer[Any]):
    allow = serializers.BooleanField()


class MergeSerializer(serializers.Serializer[Any]):
    entry = IdField(source="other_pk")


class SplitSerializer(serializers.Serializer[Any]):
    reading = IdField(source="reading_id", help_text="The first reading of the second passage.")


class UndoSerializer(serializers.Serializer[Any]):
    observation = IdField(source="observation_id")


class ObservationSerializer(serializers.ModelSerializer[Observation]):
    kind = serializers.CharField()
    by = serializers.CharField(source="by.username", allow_null=True, help_text="Null for a camera's tracker.")
    camera = serializers.CharField(source="camera.name", allow_null=True)

    class Meta:
        model = Observation
        fields = ["id", "kind", "by", "at", "undone_at", "note", "camera", "details"]


def _define_action(path: str, body: type[serializers.Serializer[Any]] | None, **options: Any) -> Callable[..., Any]:
    """Returns the decorator of a POST to `entries/ID/path/`."""
    return lambda method: extend_schema(request=body)(
        action(["POST"], detail=True, url_path=path, url_name=path, **options)(method)
    )


class EntryAmendmentViewSet(BaseViewSet[Entry]):
    def _amend_entry(
        self, function: Callable[..., Entry], body: type[serializers.Serializer[Any]] | None, **defaults: Any
    ) -> Response:
        pk = self.get_object().pk
        entry = function(pk, user=self.user, **defaults | (self.validate_body(body) if body else {}))
        return self.build_response(self.get_queryset().get(pk=entry.pk))

    @_define_action("correct", CorrectionSerializer)
    def correct_plate(self, request: Request, pk: str) -> Response:
        """Types a plate over the entry's. `withdraw` reverses it."""
        return self._amend_entry(manual_entries.correct_plate, CorrectionSerializer)

    @_define_action("withdraw", None)
    def withdraw_entry(self, request: Request, pk: str) -> Response:
        """Withdraws a typed plate. A guard may withdraw only their own."""
        return self._amend_entry(observations.withdraw_typed_plate, None, permissions=self.user_permissions)

    @_define_action("decide", GuardDecisionSerializer)
    def decide_entry(self, request: Request, pk: str) -> Response:
        """Records a guard's decision. Allowing a live passage sends `match.allow`."""
        entry, is_allowed = self.get_object(), self.validate_body(GuardDecisionSerializer)["allow"]
        outcome = Entry.Decision.ALLOW if is_allowed else Entry.Decision.DENY
        return self._amend_entry(observations.decide_entry, None, outcome=outcome, expected_key=entry.key)

    @_define_action("note", NoteSerializer)
    def add_note(self, request: Request, pk: str) -> Response:
        """Adds to the entry's note."""
        return self._amend_entry(observations.add_note, NoteSerializer)

    @_define_action("vehicle", VehicleCorrectionSerializer)
    def correct_vehicle(self, request: Request, pk: str) -> Response:
        """Corrects the vehicle's type or colour."""
        return self._amend_entry(observations.correct_vehicle, VehicleCorrectionSerializer, vehicle_type="", colour="")

    @_define_action("move", MoveSerializer)
    def move_entry(self, request: Request, pk: str) -> Response:
        """Moves the entry to another gate or direction."""
        return self._amend_entry(observations.move_entry, MoveSerializer, direction="")

    @_define_action("merge", MergeSerializer, write_permissions=[Permission.REVIEW])
    def merge_entries(self, request: Request, pk: str) -> Response:
        """Merges two entries of one gate. The result has the lower id."""
        return self._amend_entry(observations.merge_entries, MergeSerializer)

    @_define_action("split", SplitSerializer, write_permissions=[Permission.REVIEW])
    def split_entry(self, request: Request, pk: str) -> Response:
        """Splits the entry in two, and returns the later one."""
        return self._amend_entry(observations.split_entry, SplitSerializer)

    @_define_action("close", None)
    def close_visit(self, request: Request, pk: str) -> Response:
        """Closes a visit whose exit was not recorded."""
        observations.close_visits(Entry.objects.filter(pk=self.get_object().pk), self.user)
        return self.build_response(self.get_object())

    @_define_action("reopen", None)
    def reopen_visit(self, request: Request, pk: str) -> Response:
        """Undoes the closure of a visit."""
        return self._amend_entry(observations.reopen_visit, None)

    @_define_action("undo", UndoSerializer)
    def undo_observation(self, request: Request, pk: str) -> Response:
        """Undoes one of the entry's observations. A guard may undo only their own."""
        return self._amend_entry(observations.undo_observation, UndoSerializer, permissions=self.user_permissions)

    @extend_schema(responses=ObservationSerializer(many=True))
    @action(detail=True, url_path="observations", url_name="observations", serializer_class=ObservationSerializer)
    def list_observations(self, request: Request, pk: str) -> Response:
        """Lists what people and trackers have stated about the entry, newest first."""
        return self.build_paginated_response(observations.list_observations(self.get_object()))
