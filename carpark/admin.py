import re
from io import BytesIO
from typing import Any, cast

from django import forms
from django.contrib import admin
from django.core.exceptions import ValidationError
from django.db import models
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.html import format_html
from django.utils.translation import gettext_lazy as _
from PIL import Image, ImageOps

from carpark.billing import configuration
from carpark.models import Area, CarParkSettings, Payment, Tariff
from carpark.models.configuration import generate_sign_token, is_car_park_enabled
from carpark.models.tariff import MAX_HOLIDAY_COUNT
from recognition.accounts.models import User

MAX_QR_PIXELS, STORED_QR_SIZE = 25_000_000, (1000, 1000)


class CarParkAdmin(admin.ModelAdmin[Any]):
    def has_module_permission(self, request: HttpRequest) -> bool:
        """Hides the pages from the index while the car park is off. Their addresses work, to prepare it."""
        return super().has_module_permission(request) and is_car_park_enabled()


class AuditedAdmin(CarParkAdmin):
    actions = None
    formfield_overrides = {models.ManyToManyField: {"widget": forms.CheckboxSelectMultiple}}

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        super().save_related(request, form, formsets, change)
        configuration.record_saved_row(form.instance, cast(User, request.user))

    def delete_model(self, request: HttpRequest, obj: Any) -> None:
        configuration.delete_row(obj, cast(User, request.user))


class DateListField(forms.CharField):
    widget = forms.Textarea({"rows": 3})

    def prepare_value(self, value: Any) -> Any:
        return " ".join(value) if isinstance(value, list) else value

    def clean(self, value: Any) -> list[str]:
        words = re.findall(r"[^\s,;]+", super().clean(value))
        if len(words) > MAX_HOLIDAY_COUNT:
            raise ValidationError(_("Give up to %s dates.") % MAX_HOLIDAY_COUNT)
        messages = {"invalid": _("Give each date as 2027-01-31.")}
        field = forms.DateField(input_formats=["%Y-%m-%d"], error_messages=messages)
        return sorted({field.clean(word).isoformat() for word in words})


class TariffForm(forms.ModelForm[Tariff]):
    holidays = DateListField(label=_("Holidays"), required=False, help_text=_("Dates such as 2027-12-17 2028-02-21."))


@admin.register(Tariff)
class TariffAdmin(AuditedAdmin):
    form = TariffForm
    list_display = ["name", "vehicle_type", "valid_from", "valid_until", "period_price", "period_minutes", "daily_cap"]
    fieldsets = [
        (None, {"fields": ["name", "vehicle_type", "valid_from", "valid_until"]}),
        (_("Stays"), {"fields": ["free_minutes", "period_minutes", "period_price", "daily_cap", "lost_entry_fee"]}),
        (
            _("Nights and holidays"),
            {"fields": ["night_start", "night_end", "night_price", "holidays", "holiday_price"]},
        ),
        (_("Passes and tolls"), {"fields": ["pass_price", "toll"]}),
    ]

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Reports a charged tariff without loading all of its charges and receipts, as Django would."""
        used = [tariff for tariff in objs if configuration.has_been_charged(tariff)]
        return [*map(str, objs)], {}, set(), [_("The charges and receipts of %s") % tariff for tariff in used]


@admin.register(Area)
class AreaAdmin(AuditedAdmin):
    list_display = ["name", "vehicle_type", "capacity", "is_full"]


class CarParkSettingsForm(forms.ModelForm[CarParkSettings]):
    qr_upload = forms.ImageField(
        label=_("QR image for bank transfers"), required=False, help_text=_("The picture that your bank gave you.")
    )
    removes_qr = forms.BooleanField(label=_("Remove the QR image"), required=False)
    renews_token = forms.BooleanField(label=_("Give the sign a new address"), required=False)

    def clean_qr_upload(self) -> bytes:
        if not (upload := self.cleaned_data["qr_upload"]):
            return b""
        if upload.image.width * upload.image.height > MAX_QR_PIXELS:
            raise ValidationError(_("The picture is over %s megapixels. Crop it.") % (MAX_QR_PIXELS // 10**6))
        try:
            image = ImageOps.exif_transpose(Image.open(upload)).convert("RGBA")
        except OSError:
            raise ValidationError(_("The picture is damaged.")) from None
        image.thumbnail(STORED_QR_SIZE)
        image.save(output := BytesIO(), "PNG")
        return output.getvalue()


@admin.register(CarParkSettings)
class CarParkSettingsAdmin(CarParkAdmin):
    form = CarParkSettingsForm
    fields = [
        "name",
        "currency",
        "grace_minutes",
        "qr_upload",
        "render_qr",
        "removes_qr",
        "render_sign",
        "renews_token",
    ]

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return ["render_qr", "render_sign", *(["currency"] if Payment.objects.exists() else [])]

    @admin.display(description=_("current QR image"))
    def render_qr(self, car_park: CarParkSettings) -> str:
        return format_html('<img src="{}" alt="" width="160">', reverse("transfer-qr")) if car_park.qr_image else "-"

    @admin.display(description=_("sign"))
    def render_sign(self, car_park: CarParkSettings) -> str:
        url = reverse("sign", args=[car_park.sign_token])
        return format_html('<a href="{}">{}</a>', url, _("Spaces free. This link needs no log-in."))

    def save_model(self, request: HttpRequest, obj: CarParkSettings, form: Any, change: bool) -> None:
        if form.cleaned_data["qr_upload"] or form.cleaned_data["removes_qr"]:
            obj.qr_image = form.cleaned_data["qr_upload"]
        if form.cleaned_data["renews_token"]:
            obj.sign_token = generate_sign_token()
        obj.save()

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return redirect("admin:carpark_carparksettings_change", CarParkSettings.get_current().pk)  # singleton

    def get_queryset(self, request: HttpRequest) -> QuerySet[CarParkSettings]:
        CarParkSettings.get_current()
        return super().get_queryset(request)
