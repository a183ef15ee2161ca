from typing import Any

from django.db.models import QuerySet
from django.utils.translation import gettext as _
from drf_spectacular.utils import OpenApiParameter, extend_schema, extend_schema_view
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from recognition.accounts import audit
from recognition.accounts.roles import Permission
from recognition.api.base import PLATE_PATTERN, BaseViewSet, SaveInstanceMixin, UnvalidatedFileField
from recognition.api.errors import convert_to_field_error
from recognition.api.lists import ListedPlateSerializer
from recognition.engine.regions import describe_plate
from recognition.models import Registration
from recognition.plate_text import compute_plate_key, parse_plate_text
from recognition.register import dates, importing, matching, operations
from recognition.register.import_plan import CategoryDecision, ImportPlan, RowMessage

MAX_REPORTED_ROWS = 200


def _format_messages(messages: list[RowMessage]) -> list[str]:
    return [": ".join(message) for message in messages[:MAX_REPORTED_ROWS]]


class RegistrationSerializer(serializers.ModelSerializer[Registration]):
    plate = serializers.CharField(source="text", max_length=30)

    class Meta:
        model = Registration
        fields = ["id", "plate", "owner", "category", "group", "valid_from", "valid_until"]

    def validate_plate(self, plate: str) -> str:
        return parse_plate_text(plate)


class RegisterFileSerializer(serializers.Serializer[Any]):
    file = UnvalidatedFileField(help_text="CSV or Excel.")
    dates = serializers.ChoiceField(
        [name.lower() for name in dates.DateOrder.__members__], required=False, help_text="How to read 01/02/2027."
    )
    categories = serializers.ChoiceField(
        [decision.value for decision in CategoryDecision],
        required=False,
        help_text="For a plate that is registered in another category: replace that vehicle, or add a second.",
    )
    preview = serializers.BooleanField(default=False, help_text="Only say what would change.")


class RegisterImportSerializer(serializers.Serializer[Any]):
    new = serializers.IntegerField(source="new_count")
    updated = serializers.IntegerField(source="updated_count")
    unchanged = serializers.IntegerField(source="unchanged_count")
    ignored_columns = serializers.ListField(child=serializers.CharField())
    ignored_sheets = serializers.ListField(child=serializers.CharField())
    warnings = serializers.SerializerMethodField(help_text="Rows that were left out, or that may be misread.")

    def get_warnings(self, plan: ImportPlan) -> list[str]:
        return _format_messages(plan.warnings + plan.unknown_formats)


@extend_schema_view(
    list=extend_schema(parameters=[OpenApiParameter("q", description="Part of a plate or an owner, or a group.")])
)
class RegisterViewSet(
    mixins.ListModelMixin,
    mixins.RetrieveModelMixin,
    mixins.DestroyModelMixin,
    SaveInstanceMixin,
    BaseViewSet[Registration],
):
    """The vehicle register."""

    read_permissions = write_permissions = [Permission.REVIEW]
    serializer_class = RegistrationSerializer
    queryset = Registration.objects.all()

    def filter_queryset(self, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return (
            operations.search_registrations(self.request.query_params.get("q", ""), self.user)
            if self.action == "list"
            else queryset
        )

    def save_instance(self, instance: Registration) -> None:
        instance.clean()
        operations.require_unique_registration(instance)
        operations.save_vehicle(instance, self.user)

    def perform_destroy(self, instance: Registration) -> None:
        operations.remove_vehicle(instance, self.user)

    @extend_schema(request=RegisterFileSerializer, responses=RegisterImportSerializer)
    @action(["POST"], detail=False, url_path="import", parser_classes=[MultiPartParser], url_name="import")
    def import_file(self, request: Request) -> Response:
        """Creates and updates vehicles from a file. If any row is invalid, it imports nothing and lists the errors."""
        body = self.validate_body(RegisterFileSerializer)
        with convert_to_field_error("file"):
            operations.check_file_size(body["file"].size)
            plan = importing.build_import_plan(
                body["file"].read(),
                dates.DateOrder.__members__.get(body.get("dates", "").upper()),
                lambda _identifier: body.get("categories"),
            )
        if not plan.is_applicable:
            question = _("%s is registered in another category. Set categories to replace or add.")
            conflicts = [(conflict.location, question % conflict.vehicle) for conflict in plan.undecided_conflicts]
            raise serializers.ValidationError({"file": _format_messages(plan.errors + conflicts)})
        if not body["preview"]:
            operations.import_vehicles(plan, body["file"].name, self.user)
        return Response(RegisterImportSerializer(plan).data)


class KnownPlateSerializer(serializers.Serializer[Any]):
    plate = serializers.CharField()
    display = serializers.CharField()
    registrations = RegistrationSerializer(many=True)
    listings = ListedPlateSerializer(many=True)


class PlateViewSet(BaseViewSet[Registration]):
    read_permissions = [Permission.VIEW_HISTORY]
    serializer_class = KnownPlateSerializer
    lookup_url_kwarg, lookup_value_regex = "plate", PLATE_PATTERN

    @extend_schema(parameters=[OpenApiParameter("plate", str, "path")])
    def retrieve(self, request: Request, plate: str) -> Response:
        """Returns the registrations and the active list memberships of one plate."""
        with convert_to_field_error("plate"):
            text = parse_plate_text(plate)
        key = compute_plate_key(text)
        audit.record_action(self.user, audit.Action.SEARCH, f"Plate: {key}")
        records = {"registrations": Registration.objects.filter(key=key), "listings": matching.get_active_listings(key)}
        return self.build_response({"plate": text, "display": describe_plate(text).display, **records})
