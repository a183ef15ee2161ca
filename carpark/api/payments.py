from http import HTTPStatus
from typing import Any

from django_filters.rest_framework import ChoiceFilter, FilterSet
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from carpark.api.filters import PlateFilter
from carpark.billing import payments
from carpark.billing.payments import MAX_PASS_MONTHS, Tender
from carpark.billing.serializers import AmountField, PaymentSerializer
from carpark.models import Payment
from recognition.accounts.roles import Permission
from recognition.api.base import BaseViewSet, IdField, IdFilter, SinceFilter, UntilFilter
from recognition.models.vehicle_labels import VEHICLE_TYPE_LABELS
from recognition.plate_text import parse_plate_text


class TenderSerializer(serializers.Serializer[Any]):
    method = serializers.ChoiceField(Payment.Method.choices)
    amount = AmountField(help_text="It must equal what is due.")
    reference = serializers.CharField(max_length=100, default="", allow_blank=True, help_text="For a transfer.")
    reason = serializers.CharField(max_length=200, default="", allow_blank=True, help_text="For a waiver.")
    request_id = serializers.UUIDField(required=False, help_text="A retry with the same id returns the first receipt.")


class NewPaymentSerializer(TenderSerializer):
    entry = IdField()


class NewPassSerializer(TenderSerializer):
    plate = serializers.CharField(max_length=40)
    vehicle_type = serializers.ChoiceField([*VEHICLE_TYPE_LABELS.items()], required=False)
    months = serializers.IntegerField(min_value=1, max_value=MAX_PASS_MONTHS, default=1)
    owner = serializers.CharField(max_length=200, default="", allow_blank=True, help_text="If it is not registered.")

    def validate_plate(self, plate: str) -> str:
        return parse_plate_text(plate)


class ReversalSerializer(serializers.Serializer[Any]):
    reason = serializers.CharField(max_length=200)


class PaymentFilters(FilterSet):  # type: ignore[misc]
    plate = PlateFilter("key")
    shift = IdFilter("shift")
    method = ChoiceFilter(choices=Payment.Method.choices)
    since = SinceFilter("at")
    until = UntilFilter("at")


class ReceiptViewSet(mixins.ListModelMixin, BaseViewSet[Payment]):
    read_permissions = write_permissions = [Permission.TAKE_PAYMENTS]
    serializer_class = PaymentSerializer
    filterset_class = PaymentFilters
    queryset = Payment.objects.select_related("shift__cashier", "arrival", "departure", "reversal")


class PaymentViewSet(mixins.RetrieveModelMixin, ReceiptViewSet):
    """Receipts: payments, waivers and reversals."""

    @extend_schema(request=NewPaymentSerializer)
    def create(self, request: Request) -> Response:
        """Settles the bill of an entry, in the caller's open shift."""
        body = self.validate_body(NewPaymentSerializer)
        return self.build_response(payments.pay_bill(body.pop("entry"), Tender(**body), self.user), HTTPStatus.CREATED)

    @extend_schema(request=ReversalSerializer, responses={201: PaymentSerializer})
    @action(["POST"], detail=True, url_path="reverse", url_name="reverse")
    def reverse_payment(self, request: Request, pk: str) -> Response:
        """Adds the opposite receipt. A cashier may reverse only those of their open shift."""
        payment, reason = self.get_object(), self.validate_body(ReversalSerializer)["reason"]
        reversal = payments.reverse_payment(payment.pk, reason, self.user, self.user_permissions)
        return self.build_response(reversal, HTTPStatus.CREATED)


class PassViewSet(ReceiptViewSet):
    """The receipts of monthly passes that are not reversed."""

    queryset = ReceiptViewSet.queryset.filter_passes()

    @extend_schema(request=NewPassSerializer)
    def create(self, request: Request) -> Response:
        """Sells a pass from today, or renews the plate's current one."""
        body = self.validate_body(NewPassSerializer)
        sale, owner = (body.pop("plate"), body.pop("vehicle_type", ""), body.pop("months")), body.pop("owner")
        return self.build_response(payments.sell_pass(*sale, Tender(**body), self.user, owner), HTTPStatus.CREATED)
