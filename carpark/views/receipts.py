from django import forms
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render

from carpark.billing import bills, payments
from carpark.models import Payment
from carpark.views import base
from recognition.accounts.middleware import AuthenticatedRequest
from recognition.models import SiteSettings


class ReversalForm(forms.Form):
    reason = forms.CharField(max_length=200)


@base.require_cashier
def show_receipt(request: AuthenticatedRequest, pk: int) -> HttpResponse:
    payment, user = get_object_or_404(Payment, pk=pk), request.user
    if reversal := base.submit_form(
        request, ReversalForm, lambda fields: payments.reverse_payment(pk, fields["reason"], user, user.permissions)
    ):
        return base.redirect_to_printing(request, reversal)
    sighting = payment.departure or payment.arrival
    entry = sighting.entry if sighting else None
    if entry and not payment.departure:
        entry = bills.find_exit(entry) or entry
    bill = bills.compute_bill(entry, SiteSettings.get_current()) if entry else None
    reversal = Payment.objects.filter(reverses=payment).first()
    context = base.build_context(request, payment=payment, reversal=reversal, bill=bill)
    return render(request, "carpark/receipt.html", context)
