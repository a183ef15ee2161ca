from typing import Any, cast

from django import forms
from django.contrib import admin, messages
from django.db.models import Model, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils import timezone
from django.utils.translation import gettext as _

from recognition.accounts import audit
from recognition.accounts.models import User
from recognition.admin.base import ReadOnlyAdmin
from recognition.catalog import selection
from recognition.catalog.methods import METHODS_BY_ROLE
from recognition.engine.model_directory import EngineError
from recognition.models import Camera, Job, SiteSettings, Worker
from recognition.models.version import get_models_directory
from recognition.web import region_settings


@admin.register(Camera)
class CameraAdmin(admin.ModelAdmin[Camera]):
    """Lists and deletes cameras. The add and change views redirect to the camera settings page."""

    list_display = ["name", "direction", "is_close_up"]

    def changeform_view(self, request: HttpRequest, object_id: str | None = None, *args: Any, **kwargs: Any) -> Any:
        return redirect("camera", object_id) if object_id and object_id.isdecimal() else redirect("new-camera")

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Reports protected cameras without loading all of their photos and entries, as Django would."""
        in_use = [camera for camera in objs if camera.photos.exists() or camera.entries.exists()]
        if in_use:
            return [], {}, set(), [_("The photos and entries of %s") % camera for camera in in_use]
        return super().get_deleted_objects(objs, request)


class SiteSettingsForm(forms.ModelForm[Model]):
    regions = region_settings.RegionsField()

    def clean(self) -> None:
        """Validates that each newly selected method can be loaded."""
        super().clean()
        for role in set(METHODS_BY_ROLE) & set(self.changed_data) & set(self.cleaned_data):
            try:
                selection.load_engine(get_models_directory(), 1, **{role: self.cleaned_data[role]})
            except EngineError as error:
                self.add_error(role, str(error))


@admin.register(SiteSettings)
class SiteSettingsAdmin(ReadOnlyAdmin):
    form = SiteSettingsForm

    def save_model(self, request: HttpRequest, obj: Model, form: Any, change: bool) -> None:
        user = cast(User, request.user)
        obj.save(update_fields=[name for name in form.fields if name != "regions"])
        if "has_car_park" in form.changed_data:
            SiteSettings.objects.update(car_park_since=timezone.now())
        if methods := {role: form.cleaned_data[role] for role in METHODS_BY_ROLE if role in form.changed_data}:
            audit.record_action(user, audit.Action.MODEL, f"Methods in use: {audit.format_fields(methods)}")
        region_settings.save_regions(form.cleaned_data["regions"], user)  # also publishes the methods

    def render_change_form(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        for problem in region_settings.find_region_problems():
            messages.warning(request, problem)
        return super().render_change_form(request, *args, **kwargs)

    def has_change_permission(self, request: HttpRequest, obj: Model | None = None) -> bool:
        return request.user.is_superuser

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return redirect("admin:recognition_sitesettings_change", SiteSettings.get_current().pk)  # singleton

    def get_queryset(self, request: HttpRequest) -> QuerySet[Model]:
        SiteSettings.get_current()
        return super().get_queryset(request)


@admin.register(Job)
class JobAdmin(ReadOnlyAdmin):
    list_display = ["id", "kind", "state", "error", "touched_at", "photo", "attempts", "worker"]
    list_filter = ["state"]
    list_select_related = ["photo"]
    show_full_result_count = False


@admin.register(Worker)
class WorkerAdmin(ReadOnlyAdmin):
    list_display = ["name", "device", "trains", "seen_at"]
