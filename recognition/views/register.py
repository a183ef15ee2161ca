"""The vehicle register's pages."""

from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.core.paginator import Paginator
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.translation import gettext_lazy as _

from recognition.accounts.middleware import AuthenticatedRequest
from recognition.accounts.roles import Permission, require_permission
from recognition.models import PendingImport, Registration
from recognition.register import dates, importing, operations
from recognition.register.import_plan import ImportPlan
from recognition.register.row_parsing import DATE_FIELDS

PREVIEW_PAGE_SIZE = 200
MAX_CONFLICT_QUESTIONS = 30  # the answers travel in the query string
DATE_ORDER_LABELS = {
    dates.DateOrder.DAY_FIRST: _("Day first: 31/01/2027"),
    dates.DateOrder.MONTH_FIRST: _("Month first: 01/31/2027"),
    dates.DateOrder.YEAR_FIRST: _("Year first: 27-01-31"),
}


@require_permission(Permission.REVIEW)
def list_registrations(request: AuthenticatedRequest) -> HttpResponse:
    vehicles = operations.search_registrations(request.GET.get("q", ""), request.user)
    return render(
        request, "register/register.html", {"page": Paginator(vehicles, 50).get_page(request.GET.get("page"))}
    )


class RegistrationForm(forms.ModelForm[Registration]):
    class Meta:
        model = Registration
        fields = ["text", "owner", "category", "group", "valid_from", "valid_until"]
        widgets = {name: forms.DateInput({"type": "date"}, "%Y-%m-%d") for name in DATE_FIELDS}

    def validate_unique(self) -> None:
        try:
            operations.require_unique_registration(self.instance)
        except ValidationError as error:
            self.add_error(None, error)


@require_permission(Permission.REVIEW)
def edit_registration(request: AuthenticatedRequest, pk: int | None = None) -> HttpResponse:
    instance = get_object_or_404(Registration, pk=pk) if pk else None
    if instance and "delete" in request.POST:
        operations.remove_vehicle(instance, request.user)
        messages.success(request, _("%s is no longer in the register.") % instance)
        return redirect("register")
    form = RegistrationForm(
        request.POST or None, instance=instance, initial=None if pk else {"text": request.GET.get("plate")}
    )
    if not form.is_valid():
        return render(request, "register/vehicle.html", {"form": form})
    messages.success(request, _("%s is saved.") % operations.save_vehicle(form.instance, request.user))
    return redirect("register")


class RegisterFileForm(forms.Form):
    file = forms.FileField(label=_("CSV or Excel file"), widget=forms.FileInput({"accept": ".csv,.tsv,.txt,.xlsx"}))

    def clean_file(self) -> Any:
        operations.check_file_size(self.cleaned_data["file"].size)
        return self.cleaned_data["file"]


@require_permission(Permission.REVIEW)
def upload_register_file(request: AuthenticatedRequest) -> HttpResponse:
    form = RegisterFileForm(request.POST or None, request.FILES or None)
    if not form.is_valid():
        return render(request, "register/import.html", {"form": form})
    file = form.cleaned_data["file"]
    with transaction.atomic():  # a new id prevents a stale preview from importing this file
        PendingImport.objects.filter(user=request.user).delete()
        pending = PendingImport.objects.create(user=request.user, name=file.name, content=file.read())
    return redirect("import-preview", pending.pk)


def _build_preview_context(plan: ImportPlan, page_number: str) -> dict[str, Any]:
    """One page number applies to every table, so that the page count is that of the longest."""
    tables: dict[str, list[Any]] = {
        "errors": plan.errors,
        "warnings": plan.warnings + plan.unknown_formats,
        "updates": plan.updates,
        "additions": plan.additions,
    }
    page = Paginator(range(max(map(len, tables.values()))), PREVIEW_PAGE_SIZE).get_page(page_number)
    start = (page.number - 1) * PREVIEW_PAGE_SIZE
    rows = {name: table[start : start + PREVIEW_PAGE_SIZE] for name, table in tables.items()}
    return rows | {
        "plan": plan,
        "page": page,
        "vehicles": [addition.vehicle for addition in rows["additions"]],
        "conflicts": plan.category_conflicts[:MAX_CONFLICT_QUESTIONS],
        "date_orders": {
            order.name.lower(): label for order, label in DATE_ORDER_LABELS.items() if order in plan.date_order_choices
        },
    }


@require_permission(Permission.REVIEW)
def preview_import(request: AuthenticatedRequest, pk: int) -> HttpResponse:
    pending = get_object_or_404(PendingImport, pk=pk, user=request.user)
    order = dates.DateOrder.__members__.get(request.GET.get("dates", "").upper())
    try:
        plan = importing.build_import_plan(
            bytes(pending.content),
            order,
            lambda identifier: request.GET.get(f"category-{identifier}") or request.GET.get("categories"),
        )
    except ValidationError as error:
        pending.delete()
        messages.error(request, " ".join(error.messages))
        return redirect("import-register")
    if request.method == "POST" and plan.is_applicable:
        operations.import_vehicles(plan, pending.name, request.user)
        pending.delete()
        counts = {"new": plan.new_count, "updated": plan.updated_count}
        messages.success(request, _("Imported. New vehicles: %(new)s. Updated: %(updated)s.") % counts)
        return redirect("register")
    context = {"name": pending.name, **_build_preview_context(plan, request.GET.get("page", ""))}
    return render(request, "register/preview.html", context)
