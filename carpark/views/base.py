"""What the cashier's pages share: access, context, and the form of a payment."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar
from uuid import uuid4

from django import forms
from django.contrib import messages
from django.core.exceptions import PermissionDenied, ValidationError
from django.core.paginator import Page, Paginator
from django.db.models import QuerySet
from django.http import Http404, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.translation import gettext as _

from carpark.billing import shifts
from carpark.models import CarParkSettings, Payment
from carpark.models.configuration import is_car_park_enabled
from carpark.models.ledger import AMOUNT
from recognition.accounts.middleware import AuthenticatedRequest
from recognition.accounts.roles import Permission, require_permission
from recognition.views.gate import parse_ids

PAGE_SIZE = 100
Result = TypeVar("Result")


class TenderForm(forms.Form):
    method = forms.ChoiceField(choices=Payment.Method.choices)
    amount = forms.DecimalField(**AMOUNT)
    reference = forms.CharField(max_length=100, required=False)
    reason = forms.CharField(max_length=200, required=False)
    request_id = forms.UUIDField(required=False)


def require_cashier(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """Also returns 404 while the car park is off."""

    @wraps(view)
    def check_enabled(request: AuthenticatedRequest, /, **kwargs: Any) -> HttpResponse:
        if not is_car_park_enabled():
            raise Http404
        return view(request, **kwargs)

    return require_permission(Permission.TAKE_PAYMENTS)(check_enabled)


def get_gate_query(request: AuthenticatedRequest) -> dict[str, int]:
    ids = parse_ids(request.GET.getlist("gate"))
    return {"gate": ids[-1]} if ids else {}


def build_context(request: AuthenticatedRequest, **values: object) -> dict[str, object]:
    car_park = CarParkSettings.get_current()
    shared = {
        "car_park": car_park,
        "currency": car_park.currency,
        "open_shift": shifts.find_open_shift(request.user),
        "request_id": uuid4(),
        "desk_url": reverse("desk", query=get_gate_query(request)),
    }
    return {**shared, **values}


def get_page(request: AuthenticatedRequest, rows: QuerySet[Any]) -> Page[Any]:
    return Paginator(rows, PAGE_SIZE).get_page(request.GET.get("page"))


def submit_form(
    request: AuthenticatedRequest, form_class: type[forms.Form], action: Callable[[dict[str, Any]], Result]
) -> Result | None:
    """Returns the result of `action` for a valid POST. Otherwise returns None, with any error as a message."""
    if request.method != "POST":
        return None
    form = form_class(request.POST)
    try:
        if not form.is_valid():
            raise ValidationError(form.errors.as_data())
        return action(form.cleaned_data)
    except (ValidationError, PermissionDenied) as error:
        messages.error(request, " ".join(getattr(error, "messages", [str(error)])))
        return None


def redirect_to_printing(request: AuthenticatedRequest, payment: Payment) -> HttpResponse:
    messages.success(
        request, _("Receipt %(number)s is saved: %(plate)s") % {"number": payment.number, "plate": payment.text or "?"}
    )
    return redirect(reverse("desk", query=get_gate_query(request) | {"print": payment.pk}))
