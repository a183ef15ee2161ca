from datetime import datetime
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.http import HttpResponseBase
from django.utils.translation import gettext_lazy as _
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema, extend_schema_serializer
from rest_framework import serializers, status
from rest_framework.decorators import action
from rest_framework.mixins import RetrieveModelMixin
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from recognition.accounts.roles import Permission
from recognition.api.base import IdField, OptionalDateTimeField
from recognition.api.entry_amendments import CorrectionSerializer, EntryAmendmentViewSet, GateSerializer
from recognition.entries import audited_search, manual_entries, visits
from recognition.entries.search import CaseInsensitiveChoiceField, EntrySearchForm
from recognition.models import Entry
from recognition.webhooks.serializers import EntrySerializer

_FILTER_DESCRIPTIONS = {
    "plate": "Part of a plate, or a pattern with `*` and `?`.",
    "match": "Without it, a search that finds nothing gives look-alikes. A program that acts on a plate wants `exact`.",
    "since": "An ISO date or time, inclusive.",
    "until": "An ISO date or time, inclusive.",
    "camera": "Its name.",
    "list": "Its name.",
    "inside": "Only open visits.",
    "before": "The cursor, which `next` carries.",
}


def _build_query_parameter(name: str, field: forms.Field) -> OpenApiParameter:
    choices: Any = field.choices if isinstance(field, CaseInsensitiveChoiceField) else []
    return OpenApiParameter(
        name, description=_FILTER_DESCRIPTIONS.get(name, ""), enum=[key for key, _label in choices if key] or None
    )


FILTER_PARAMETERS = [_build_query_parameter(*named) for named in EntrySearchForm.base_fields.items()]


@extend_schema_serializer(many=False)
class EntryPageSerializer(serializers.Serializer[Any]):
    next = serializers.URLField(allow_null=True)
    near = serializers.BooleanField(help_text="The results are look-alikes of what was asked for.")
    results = EntrySerializer(many=True)


@extend_schema_serializer(component_name="TypedEntry")
class ManualEntrySerializer(CorrectionSerializer, GateSerializer):
    at = OptionalDateTimeField(help_text="Else now.")
    note = serializers.CharField(max_length=200, default="", allow_blank=True)
    same_as = IdField(default=None, allow_null=True, help_text="A camera's entry that misread this vehicle.")

    def validate_at(self, at: datetime | None) -> datetime:
        return manual_entries.validate_passage_time(at)


class EntryViewSet(RetrieveModelMixin, EntryAmendmentViewSet):
    read_permissions = [Permission.VIEW_HISTORY]
    write_permissions = [Permission.OPERATE_GATE]
    serializer_class = EntrySerializer
    queryset = Entry.objects.prefetch_row_data()

    def _validate_search(self) -> EntrySearchForm:
        search = EntrySearchForm(self.request.query_params)
        if not search.is_valid():
            raise ValidationError(search.errors.as_data())
        return search

    @extend_schema(parameters=FILTER_PARAMETERS, responses=EntryPageSerializer, operation_id="entries_list")
    def list(self, request: Request) -> Response:
        """Searches the history, newest first."""
        page = audited_search.search_entries(self._validate_search(), self.user)
        next_url = page.next_cursor and replace_query_param(request.build_absolute_uri(), "before", page.next_cursor)
        return Response(EntryPageSerializer({"next": next_url, "near": page.is_near, "results": page.entries}).data)

    @extend_schema(request=ManualEntrySerializer, responses={201: EntrySerializer})
    def create(self, request: Request) -> Response:
        """Creates a manual entry. It joins a camera's entry that has the same text, or the one in `same_as`."""
        entry = manual_entries.create_entry(
            user=self.user, **{"direction": "", **self.validate_body(ManualEntrySerializer)}
        )
        return self.build_response(self.get_queryset().get(pk=entry.pk), status.HTTP_201_CREATED)

    @extend_schema(responses=EntrySerializer(many=True))
    @action(detail=False, url_path="inside", url_name="inside")
    def list_open_visits(self, request: Request) -> Response:
        """Lists the entries of the vehicles that are inside now."""
        return self.build_paginated_response(visits.get_open_visits().prefetch_row_data())

    @extend_schema(
        parameters=[*FILTER_PARAMETERS[:-1], OpenApiParameter("format", enum=["csv", "xlsx"], default="csv")],
        responses={(200, "*/*"): OpenApiTypes.BINARY},
    )
    @action(detail=False, read_permissions=[Permission.REVIEW], url_path="export", url_name="export")
    def export_entries(self, request: Request) -> HttpResponseBase:
        """Exports every entry that matches the filters as one file."""
        extension = request.query_params.get("format", "csv")
        if extension not in {"csv", "xlsx"}:
            raise ValidationError({"format": _("Choose csv or xlsx.")})
        return audited_search.export_entries(self._validate_search(), extension, self.user)
