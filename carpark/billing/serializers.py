"""Payments and shifts as JSON, the same in the API and in webhooks."""

from typing import Any

from rest_framework import serializers

from carpark.models import CarParkSettings, Payment, Shift
from carpark.models.ledger import AMOUNT


class AmountField(serializers.DecimalField):
    def __init__(self, **options: Any) -> None:
        super().__init__(**AMOUNT | options)


class CurrencySerializer(serializers.Serializer[Any]):
    currency = serializers.SerializerMethodField()

    def get_currency(self, _instance: object) -> str:
        if not hasattr(self, "_currency"):  # once for a whole page
            self._currency = CarParkSettings.get_current().currency
        return self._currency


class PaymentSerializer(CurrencySerializer, serializers.ModelSerializer[Payment]):
    plate = serializers.CharField(source="text")
    cashier = serializers.CharField(source="shift.cashier.username")
    tariff_name = serializers.CharField(source="terms.name")
    arrival_entry = serializers.IntegerField(source="arrival.entry_id", allow_null=True)
    exit_entry = serializers.IntegerField(source="departure.entry_id", allow_null=True)
    reversal = serializers.IntegerField(source="reversal.pk", allow_null=True)

    class Meta:
        model = Payment
        fields = [
            "id", "number", "at", "kind", "method", "amount", "currency", "reference", "reason", "plate", "shift",
            "cashier", "tariff", "tariff_name", "arrival_entry", "exit_entry", "entered_at", "billed_until",
            "grace_until", "valid_from", "valid_until", "reverses", "reversal",
        ]  # fmt: skip


class ShiftTotalsSerializer(serializers.Serializer[Any]):
    cash = AmountField()
    transfer = AmountField()
    waiver = AmountField()
    expected_cash = AmountField()
    difference = AmountField(allow_null=True, help_text="Counted less expected cash.")


class ShiftSerializer(CurrencySerializer, serializers.ModelSerializer[Shift]):
    cashier = serializers.CharField(source="cashier.username")
    totals = ShiftTotalsSerializer(source="compute_totals")

    class Meta:
        model = Shift
        fields = ["id", "cashier", "opened_at", "closed_at", "opening_float", "counted_cash", "currency", "totals"]
