from typing import Any

from django.db.models import QuerySet
from django_filters.rest_framework import BooleanFilter, FilterSet
from rest_framework import mixins, serializers
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response

from carpark.api.filters import PlateFilter
from carpark.billing import bills
from carpark.billing.serializers import AmountField, CurrencySerializer, PaymentSerializer
from carpark.models import Charge
from carpark.models.ledger import ChargeQuerySet
from recognition.accounts.roles import Permission
from recognition.api.base import BaseViewSet, SinceFilter, UntilFilter
from recognition.models import Entry, SiteSettings


class BillSerializer(CurrencySerializer):
    entry = serializers.IntegerField(source="entry.pk")
    plate = serializers.CharField(source="entry.text")
    kind = serializers.CharField(help_text="`stay`, `lost_entry`, `toll`, or empty if nothing can be charged.")
    vehicle_type = serializers.CharField()
    tariff = serializers.IntegerField(source="terms.tariff", allow_null=True)
    entered_at = serializers.DateTimeField(allow_null=True)
    billed_until = serializers.DateTimeField(allow_null=True)
    exemption = serializers.CharField(help_text="`pass`, `allow_list`, `repeated_exit`, or empty.")
    amount = AmountField(max_digits=None)
    settled = AmountField()
    due = AmountField(max_digits=None)
    overpaid = AmountField()
    payments = PaymentSerializer(many=True)


class BillViewSet(BaseViewSet[Entry]):
    read_permissions = [Permission.TAKE_PAYMENTS]
    serializer_class = BillSerializer
    queryset = Entry.objects.all()

    def retrieve(self, request: Request, pk: str) -> Response:
        """What is due now for the entry with this id: an exit, a toll passage, or an arrival that is still inside."""
        if not (site := SiteSettings.get_current()).has_car_park:
            raise NotFound("The car park is off.")
        return self.build_response(bills.compute_bill(self.get_object(), site))


class ChargeSerializer(CurrencySerializer, serializers.ModelSerializer[Charge]):
    plate = serializers.CharField(source="entry.text")
    at = serializers.DateTimeField(source="entry.at")
    tariff_name = serializers.CharField(source="terms.name")
    rates = serializers.DictField(source="terms.rates", help_text="The tariff as it was when it was charged.")
    due = AmountField(help_text="Negative if too much was paid.")

    class Meta:
        model = Charge
        fields = [
            "entry",
            "plate",
            "at",
            "kind",
            "tariff",
            "tariff_name",
            "rates",
            "amount",
            "settled",
            "due",
            "currency",
        ]


class ChargeFilters(FilterSet):  # type: ignore[misc]
    plate = PlateFilter("entry__key")
    since = SinceFilter("entry__at")
    until = UntilFilter("entry__at")
    unpaid = BooleanFilter(method="filter_unpaid")

    def filter_unpaid(self, charges: ChargeQuerySet, _name: str, is_unpaid: bool) -> QuerySet[Any]:
        return charges.filter_unpaid() if is_unpaid else charges.exclude(pk__in=Charge.objects.filter_unpaid())


class ChargeViewSet(mixins.ListModelMixin, BaseViewSet[Charge]):
    """The current fee of each exit and toll passage. An unpaid one is a debt."""

    read_permissions = [Permission.TAKE_PAYMENTS]
    serializer_class = ChargeSerializer
    filterset_class = ChargeFilters
    queryset = Charge.objects.select_related("entry")
