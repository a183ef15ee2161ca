from copy import copy
from datetime import date, timedelta
from functools import cached_property
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone
from django.utils.translation import gettext as _
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from carpark import fees
from carpark.billing import configuration, occupancy
from carpark.billing.serializers import AmountField, CurrencySerializer
from carpark.models import Area, Tariff
from carpark.models.tariff import MAX_HOLIDAY_COUNT
from recognition.accounts.roles import Permission
from recognition.api.base import BaseViewSet
from recognition.entries.search import IsoDateTimeField
from recognition.models import Camera

MAX_QUOTED_DAYS = 3660


class TariffSerializer(CurrencySerializer, serializers.ModelSerializer[Tariff]):
    holidays = serializers.ListField(child=serializers.DateField(), required=False, max_length=MAX_HOLIDAY_COUNT)

    class Meta:
        model = Tariff
        fields = "__all__"

    def validate_holidays(self, days: list[date]) -> list[str]:
        return sorted({day.isoformat() for day in days})

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        tariff = copy(self.instance) if isinstance(self.instance, Tariff) else Tariff()
        for name, value in attrs.items():
            setattr(tariff, name, value)
        tariff.clean()
        return attrs


class QuoteForm(forms.Form):
    entered_at = IsoDateTimeField()
    exited_at = IsoDateTimeField()

    def clean(self) -> None:
        if self.errors:
            return
        stay = self.cleaned_data["exited_at"] - self.cleaned_data["entered_at"]
        if not timedelta() <= stay <= timedelta(days=MAX_QUOTED_DAYS):
            self.add_error("exited_at", _("It must be 0 to %s days after entered_at.") % MAX_QUOTED_DAYS)


class QuoteSerializer(CurrencySerializer):
    amount = AmountField(max_digits=None)


class AreaSerializer(serializers.ModelSerializer[Area]):
    cameras = serializers.SlugRelatedField("name", many=True, required=False, queryset=Camera.objects.all())
    occupied = serializers.SerializerMethodField()
    free = serializers.SerializerMethodField()

    class Meta:
        model = Area
        fields = ["id", "name", "capacity", "vehicle_type", "cameras", "occupied", "free"]

    @cached_property
    def _occupancies(self) -> dict[int, occupancy.Occupancy]:
        return {item.area.pk: item for item in occupancy.list_occupancies()}

    def get_occupied(self, area: Area) -> int:
        return self._occupancies[area.pk].occupied

    def get_free(self, area: Area) -> int:
        return self._occupancies[area.pk].free


class ConfigurationViewSet(
    mixins.ListModelMixin,
    mixins.RetrieveModelMixin,
    mixins.CreateModelMixin,
    mixins.UpdateModelMixin,
    mixins.DestroyModelMixin,
    BaseViewSet[Any],
):
    read_permissions = [Permission.VIEW_HISTORY]
    write_permissions = [Permission.ADMINISTER]

    @transaction.atomic
    def perform_update(self, serializer: Any) -> None:
        configuration.record_saved_row(serializer.save(), self.user)

    def perform_create(self, serializer: Any) -> None:
        self.perform_update(serializer)

    def perform_destroy(self, instance: Any) -> None:
        configuration.delete_row(instance, self.user)


class TariffViewSet(ConfigurationViewSet):
    """The car park's tariffs. They can be made and quoted while it is off."""

    serializer_class = TariffSerializer
    queryset = Tariff.objects.all()

    @extend_schema(
        parameters=[OpenApiParameter(name, OpenApiTypes.DATETIME, required=True) for name in QuoteForm.base_fields],
        responses=QuoteSerializer,
    )
    @action(detail=True, url_path="quote", url_name="quote")
    def quote_stay(self, request: Request, pk: str) -> Response:
        """Prices a stay by this tariff, whatever its dates of validity. A time with no offset is the site's."""
        tariff, form = self.get_object(), QuoteForm(request.query_params)
        if not form.is_valid():
            raise ValidationError(form.errors.as_data())
        amount = fees.compute_stay_fee(tariff.rates, zone=timezone.get_default_timezone(), **form.cleaned_data)
        return Response(QuoteSerializer({"amount": amount}).data)


class AreaViewSet(ConfigurationViewSet):
    """The car park's areas, with their free spaces."""

    serializer_class = AreaSerializer
    queryset = Area.objects.prefetch_related("cameras")
