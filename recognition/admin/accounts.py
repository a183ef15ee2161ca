from typing import Any

from django.contrib import admin, messages
from django.contrib.admin.models import LogEntry
from django.contrib.auth.admin import UserAdmin as DjangoUserAdmin
from django.contrib.auth.models import Group
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.text import Truncator
from django.utils.translation import gettext_lazy as _

from recognition.accounts.models import ApiKey, AuditRecord, User
from recognition.accounts.roles import Role
from recognition.admin.base import ReadOnlyAdmin
from recognition.models import SiteSettings

admin.site.site_header = admin.site.site_title = _("ANPR admin")
admin.site.unregister(Group)  # permissions come from the user's role

ROLE_HELP_TEXT = _(
    "A viewer sees the history. A guard also works the gate. A reviewer also corrects reads, exports, and keeps the "
    "register and lists. An annotator sees only training photos."
)


class RoleChoiceAdmin(admin.ModelAdmin[Any]):
    """Offers the Cashier role only at a car park, or while a row has it."""

    def formfield_for_choice_field(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        has_cashiers = self.model.objects.filter(role=Role.CASHIER).exists()
        if db_field.name == "role" and not (has_cashiers or SiteSettings.get_current().has_car_park):
            kwargs["choices"] = [choice for choice in Role.choices if choice[0] != Role.CASHIER]
        return super().formfield_for_choice_field(db_field, request, **kwargs)


@admin.register(User)
class UserAdmin(RoleChoiceAdmin, DjangoUserAdmin[User]):
    list_display = ["username", "first_name", "last_name", "role", "is_active", "last_login"]
    list_filter = ["role", "is_active"]
    fieldsets = [(None, {"fields": ["username", "password", "role", "first_name", "last_name", "email", "is_active"]})]
    add_fieldsets = [(None, {"fields": ["username", "role", "password1", "password2"]})]

    def get_form(self, *args: Any, **kwargs: Any) -> Any:
        return super().get_form(*args, **kwargs, help_texts={"role": ROLE_HELP_TEXT})

    def get_queryset(self, request: HttpRequest) -> QuerySet[User]:
        return super().get_queryset(request).filter(key=None)

    def get_readonly_fields(self, request: HttpRequest, obj: User | None = None) -> list[str]:
        return ["role", "is_active"] if obj == request.user else []  # prevents removal of the last administrator

    def has_delete_permission(self, request: HttpRequest, obj: User | None = None) -> bool:
        return False  # audit records refer to users; clearing `is_active` revokes access


@admin.register(ApiKey)
class ApiKeyAdmin(RoleChoiceAdmin):
    list_display = ["name", "role", "camera", "created_at", "used_at", "is_active"]
    list_filter = ["is_active", "role"]
    actions = ["revoke_keys"]

    @admin.action(description=_("Revoke the selected keys"))
    def revoke_keys(self, request: HttpRequest, keys: QuerySet[ApiKey]) -> None:
        for key in keys:
            self.log_change(request, key, str(_("Revoked.")))
        messages.success(request, _("Keys revoked: %s.") % keys.update(is_active=False))

    def save_model(self, request: HttpRequest, obj: ApiKey, form: Any, change: bool) -> None:
        if change:
            obj.save()
        else:
            messages.warning(request, _("Copy the key now, as it is shown only once: %s") % obj.issue_secret())


@admin.register(AuditRecord)
class AuditAdmin(ReadOnlyAdmin):
    list_display = ["at", "get_user_label", "action", "get_summary"]
    list_filter = ["action", "at", "user"]
    list_select_related = ["user"]
    search_fields = ["details"]
    show_full_result_count = False

    @admin.display(description=_("user"))
    def get_user_label(self, record: AuditRecord) -> str:
        return str(record.user or _("A command, or the site"))

    @admin.display(description=_("details"))
    def get_summary(self, record: AuditRecord) -> str:
        return Truncator(record.details).chars(200)


@admin.register(LogEntry)
class AdminLogAdmin(ReadOnlyAdmin):
    """Django's admin log of changes to users, keys, cameras, webhooks and settings."""

    list_display = ["action_time", "user", "content_type", "object_repr", "action_flag", "get_change_message"]
    list_filter = ["action_flag", "action_time"]
    list_select_related = ["user", "content_type"]

    @admin.display(description=_("details"))
    def get_change_message(self, entry: LogEntry) -> str:
        return entry.get_change_message()
