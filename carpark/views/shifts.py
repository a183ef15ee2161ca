from django import forms
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse

from carpark.billing import shifts
from carpark.views import base
from recognition.accounts.middleware import AuthenticatedRequest


class CashForm(forms.Form):
    cash = forms.DecimalField(decimal_places=2, **shifts.CASH_LIMITS)


@base.require_cashier
def list_shifts(request: AuthenticatedRequest) -> HttpResponse:
    if base.submit_form(request, CashForm, lambda fields: shifts.open_shift(request.user, fields["cash"])):
        return redirect(reverse("desk", query=base.get_gate_query(request)))
    page = base.get_page(request, shifts.get_visible_shifts(request.user, request.user.permissions))
    return render(request, "carpark/shifts.html", base.build_context(request, page=page))


@base.require_cashier
def show_shift(request: AuthenticatedRequest, pk: int) -> HttpResponse:
    shift = get_object_or_404(shifts.get_visible_shifts(request.user, request.user.permissions), pk=pk)
    if base.submit_form(request, CashForm, lambda fields: shifts.close_shift(pk, fields["cash"], request.user)):
        return redirect(shift)
    page = base.get_page(request, shift.payments.order_by("-number"))
    context = base.build_context(request, shift=shift, totals=shift.compute_totals(), page=page)
    return render(request, "carpark/shift.html", context)
