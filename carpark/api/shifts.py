from http import HTTPStatus
from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from carpark.billing import shifts
from carpark.billing.serializers import AmountField, ShiftSerializer
from carpark.fees import ZERO
from carpark.models import Shift
from recognition.accounts.roles import Permission
from recognition.api.base import BaseViewSet


class NewShiftSerializer(serializers.Serializer[Any]):
    opening_float = AmountField(required=False, **shifts.CASH_LIMITS)


class CashCountSerializer(serializers.Serializer[Any]):
    counted_cash = AmountField(**shifts.CASH_LIMITS)


class ShiftViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, BaseViewSet[Shift]):
    """A cashier's own shifts, or all of them for an administrator."""

    read_permissions = write_permissions = [Permission.TAKE_PAYMENTS]
    serializer_class = ShiftSerializer

    def get_queryset(self) -> QuerySet[Shift]:
        if getattr(self, "swagger_fake_view", False):
            return Shift.objects.none()
        return shifts.get_visible_shifts(self.user, self.user_permissions)

    @extend_schema(request=NewShiftSerializer)
    def create(self, request: Request) -> Response:
        """Opens the caller's shift."""
        opening_float = self.validate_body(NewShiftSerializer).get("opening_float", ZERO)
        return self.build_response(shifts.open_shift(self.user, opening_float), HTTPStatus.CREATED)

    @extend_schema(request=CashCountSerializer)
    @action(["POST"], detail=True, url_path="close", url_name="close")
    def close_shift(self, request: Request, pk: str) -> Response:
        """Closes the shift with the cash that was counted, float included."""
        shift, counted_cash = self.get_object(), self.validate_body(CashCountSerializer)["counted_cash"]
        return self.build_response(shifts.close_shift(shift.pk, counted_cash, self.user))
