import json
from typing import Any
from urllib.parse import unquote

from django import forms
from django.conf import settings
from django.contrib import admin, messages
from django.core.exceptions import ValidationError
from django.db import models, transaction
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils import timezone
from django.utils.formats import date_format
from django.utils.html import format_html
from django.utils.translation import gettext_lazy as _
from urllib3.exceptions import LocationParseError
from urllib3.util import make_headers, parse_url

from recognition.admin.base import ReadOnlyAdmin
from recognition.models import PlateList, SiteSettings
from recognition.webhooks import dispatcher
from recognition.webhooks.models import AlertEmail, Delivery, Receiver, Webhook, new_secret

EVENT_FIELDS = ["wants_entries", "wants_corrections", "wants_allowed", "wants_watched"]
CAR_PARK_EVENT_FIELDS = ["wants_payments", "wants_occupancy"]
LOG_COLUMNS = ["created_at", "receiver", "event", "plate", "state", "attempts", "get_late_label", "outcome"]


def _has_lost_cameras(receiver: Receiver | None) -> bool:
    """Whether every camera that `receiver` was limited to has been deleted."""
    return bool(receiver and receiver.pk and not receiver.has_all_cameras and not receiver.cameras.exists())


def _build_scope_fieldset(receiver: Receiver | None) -> Any:
    if _has_lost_cameras(receiver):
        fields = ["cameras", "opens_to_all_cameras", "lists"]
        description = _("Its cameras were deleted, so nothing is sent. Choose others. With no list ticked, all count.")
    else:
        fields, description = ["cameras", "lists"], _("With none ticked, all count.")
    return _("Narrow it down"), {"fields": fields, "description": description}


class ReceiverForm(forms.ModelForm[Receiver]):
    opens_to_all_cameras = forms.BooleanField(label=_("All cameras"), required=False)


class WebhookForm(ReceiverForm):
    authorization = forms.RegexField(
        r"^[ -~]*\Z",
        label=_("Authorization header"),
        required=False,
        max_length=2000,
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        help_text=_("Optional, such as “Bearer TOKEN”. It is not shown again, and is kept until the host changes."),
    )

    def clean_url(self) -> str:
        try:
            url = parse_url(self.cleaned_data["url"])
        except LocationParseError:
            url = None
        if not url or url.scheme not in {"http", "https"} or not url.host:
            raise ValidationError(_("Give an address that starts with http:// or https://."))
        return url.url

    def clean(self) -> dict[str, Any]:
        fields = self.cleaned_data
        if not any(map(fields.get, EVENT_FIELDS + CAR_PARK_EVENT_FIELDS)):
            raise ValidationError(_("Choose at least one kind of event."))
        if "url" in fields and not fields.get("authorization"):
            url = parse_url(fields["url"])
            if url.auth:
                basic = make_headers(basic_auth=unquote(url.auth), basic_auth_encoding="utf-8")
                fields["authorization"] = basic["authorization"]
            elif url.netloc == parse_url(self.instance.url).netloc:
                fields["authorization"] = self.instance.authorization
        if "url" in fields:  # the URL is displayed, so it must not contain credentials
            fields["url"] = parse_url(fields["url"])._replace(auth=None).url
        return fields


class AlertEmailForm(ReceiverForm):
    def clean(self) -> dict[str, Any]:
        if self.cleaned_data.get("is_active") and not settings.EMAIL_HOST:
            raise ValidationError(_("No mail server is set. Set ANPR_EMAIL_URL and start the site again."))
        self.instance.wants_watched = True
        return self.cleaned_data


class ReceiverAdmin(admin.ModelAdmin[Receiver]):
    actions = ["send_test_event"]
    formfield_overrides = {models.ManyToManyField: {"widget": forms.CheckboxSelectMultiple}}
    change_form_template = "admin/webhooks/receiver_form.html"

    def get_queryset(self, request: HttpRequest) -> QuerySet[Receiver]:
        receivers = super().get_queryset(request)
        return receivers.filter(email="") if self.model is Webhook else receivers.exclude(email="")

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Allows the cascade to deliveries, although DeliveryAdmin grants no delete permission."""
        return [*map(str, objs)], {}, set(), []

    def save_model(self, request: HttpRequest, obj: Receiver, form: Any, change: bool) -> None:
        may_open = not _has_lost_cameras(obj) or form.cleaned_data["opens_to_all_cameras"]
        obj.has_all_cameras = may_open and not form.cleaned_data["cameras"]
        obj.save()

    def response_add(self, request: HttpRequest, obj: Receiver, post_url_continue: str | None = None) -> HttpResponse:
        if "_test" in request.POST:
            return self.response_change(request, obj)
        messages.success(request, _("“%s” is saved. Send it a test.") % obj)
        return redirect(f"admin:webhooks_{self.opts.model_name}_change", obj.pk)

    def response_change(self, request: HttpRequest, obj: Receiver) -> HttpResponse:
        if "_test" not in request.POST:
            return super().response_change(request, obj)
        # After the commit, so that a slow receiver does not hold SQLite's write lock.
        transaction.on_commit(lambda: self.send_test_event(request, self.get_queryset(request).filter(pk=obj.pk)))
        return redirect(f"admin:webhooks_{self.opts.model_name}_change", obj.pk)

    @admin.display(description=_("state"))
    def render_status(self, receiver: Receiver) -> str:
        pending_count = receiver.deliveries.filter(state=Delivery.State.WAITING).count()
        status_text = _("Waiting: %s") % pending_count if pending_count else _("Nothing waits")
        if receiver.failing_since:
            since = date_format(timezone.localtime(receiver.failing_since), "j M, H:i")
            status_text = _("Failing since %(time)s. %(waiting)s") % {"time": since, "waiting": status_text}
        if _has_lost_cameras(receiver):
            status_text = _("Its cameras were deleted. %s") % status_text
        log_url = reverse("admin:webhooks_delivery_changelist", query={"receiver__id__exact": receiver.pk})
        return format_html('<a href="{}">{}</a>', log_url, status_text)

    @admin.action(description=_("Send a test"))
    def send_test_event(self, request: HttpRequest, receivers: QuerySet[Receiver]) -> None:
        for receiver in receivers:
            delivery = dispatcher.send_test_event(receiver)
            parameters = {"name": receiver, "outcome": delivery.outcome}
            if delivery.state == Delivery.State.SENT:
                messages.success(request, _("“%(name)s” took the test. %(outcome)s") % parameters)
            else:
                messages.error(request, _("The test of “%(name)s” failed. %(outcome)s") % parameters)


@admin.register(Webhook)
class WebhookAdmin(ReceiverAdmin):
    form = WebhookForm
    list_display = ["name", "get_host", "is_active", "render_status"]
    readonly_fields = ["secret"]
    actions = ["send_test_event", "rotate_secret"]

    def get_fieldsets(self, request: HttpRequest, obj: Receiver | None = None) -> Any:
        car_park_fields = CAR_PARK_EVENT_FIELDS if SiteSettings.get_current().has_car_park else []
        return [
            (None, {"fields": ["name", "url", "authorization", *(["secret"] if obj else []), "is_active"]}),
            (_("Events"), {"fields": EVENT_FIELDS + car_park_fields}),
            _build_scope_fieldset(obj),
            (_("Late events"), {"fields": ["late_after", "drops_late"]}),
        ]

    @admin.display(description=_("host"))
    def get_host(self, webhook: Webhook) -> str | None:
        return parse_url(webhook.url).netloc

    @admin.action(description=_("Make a new signing secret"))
    def rotate_secret(self, request: HttpRequest, webhooks: QuerySet[Receiver]) -> None:
        for webhook in webhooks:
            webhooks.filter(pk=webhook.pk).update(secret=new_secret())
            self.log_change(request, webhook, str(_("Made a new signing secret.")))
        messages.success(request, _("Give the receiver the new secret, which is on the webhook's page."))


@admin.register(AlertEmail)
class AlertEmailAdmin(ReceiverAdmin):
    form = AlertEmailForm
    list_display = ["name", "email", "is_active", "render_status"]

    def get_fieldsets(self, request: HttpRequest, obj: Receiver | None = None) -> Any:
        return [(None, {"fields": ["name", "email", "is_active"]}), _build_scope_fieldset(obj)]

    def formfield_for_manytomany(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        if db_field.name == "lists":
            kwargs["queryset"] = PlateList.objects.filter(kind=PlateList.Kind.WATCH)
        return super().formfield_for_manytomany(db_field, request, **kwargs)


@admin.register(Delivery)
class DeliveryAdmin(ReadOnlyAdmin):
    list_display = [*LOG_COLUMNS]
    list_filter = ["receiver", "state", "event"]
    list_select_related = ["receiver"]
    search_fields = ["plate"]
    fields = [*LOG_COLUMNS, "tried_at", "seen_at", "expires_at", "message_id", "render_payload"]
    show_full_result_count = False
    actions = ["requeue_deliveries"]

    @admin.display(description=_("late"))
    def get_late_label(self, delivery: Delivery) -> str:
        return str(_("Late")) if delivery.tried_at and delivery.tried_at > delivery.expires_at else ""

    @admin.display(description=_("data"))
    def render_payload(self, delivery: Delivery) -> str:
        return format_html("<pre>{}</pre>", json.dumps(delivery.data, indent=2, ensure_ascii=False))

    @admin.action(description=_("Send again"))
    def requeue_deliveries(self, request: HttpRequest, deliveries: QuerySet[Any]) -> None:
        messages.success(request, _("Deliveries queued: %s.") % dispatcher.requeue_deliveries(deliveries))
