from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from carpark.billing import passes, payments
from carpark.models import Payment
from carpark.views import base
from recognition.accounts.middleware import AuthenticatedRequest
from recognition.models.vehicle_labels import VEHICLE_TYPE_LABELS
from recognition.views.gate import PlateField


class PassForm(forms.Form):
    text = PlateField()
    vehicle_type = forms.ChoiceField(
        label=_("Type"), required=False, choices=[("", _("As last known")), *VEHICLE_TYPE_LABELS.items()]
    )
    month_count = forms.IntegerField(label=_("Months"), min_value=1, max_value=payments.MAX_PASS_MONTHS, initial=1)
    owner = forms.CharField(label=_("Owner, if not registered"), required=False, max_length=200)


def _quote_pass(form: PassForm) -> Payment | None:
    try:
        names = "text", "vehicle_type", "month_count"
        return payments.quote_pass(*(form.cleaned_data[name] for name in names)) if form.is_valid() else None
    except ValidationError as error:
        form.add_error(None, error)
        return None


@base.require_cashier
def list_passes(request: AuthenticatedRequest) -> HttpResponse:
    """The query describes the pass, and the POST body its payment."""
    form = PassForm(request.GET if "text" in request.GET else None)

    def sell_pass(fields: dict[str, Any]) -> Payment:
        return payments.sell_pass(tender=payments.Tender(**fields), user=request.user, **form.cleaned_data)

    if (quote := _quote_pass(form)) and (payment := base.submit_form(request, base.TenderForm, sell_pass)):
        return base.redirect_to_printing(request, payment)
    today = timezone.localdate()
    recent = passes.get_latest_passes().filter(valid_until__gte=today - passes.EXPIRED_LISTING_PERIOD)
    context = {
        "form": form,
        "quote": quote,
        "type_label": quote and VEHICLE_TYPE_LABELS[quote.terms["selection"]["vehicle_type"]],
        "page": base.get_page(request, recent.order_by("valid_until", "id")),
        "today": today,
        "warning_day": today + passes.EXPIRY_WARNING_PERIOD,
    }
    return render(request, "carpark/passes.html", base.build_context(request, **context))
