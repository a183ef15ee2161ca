"""Searches and changes of the register and the lists. Each writes an audit record."""

from collections.abc import Iterable

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Q, QuerySet
from django.forms import model_to_dict
from django.utils.translation import gettext as _

from recognition.accounts import audit
from recognition.accounts.models import User
from recognition.models import ListedPlate, PlateList, Registration
from recognition.plate_text import compute_plate_key, fold_confusable_characters, normalise_plate_text
from recognition.register import importing, spreadsheets
from recognition.register.import_plan import ImportPlan


def _describe_instance(instance: PlateList | Registration) -> str:
    return audit.format_fields(model_to_dict(instance))


@transaction.atomic
def save_list(plate_list: PlateList, user: User) -> PlateList:
    action_label = "Changed" if plate_list.pk else "Made"
    plate_list.save()
    audit.record_action(user, audit.Action.LIST, f"{action_label} a list: {_describe_instance(plate_list)}")
    return plate_list


@transaction.atomic
def add_plates(plate_list: PlateList, texts: Iterable[str], note: str, user: User) -> None:
    """Adds `texts` to `plate_list`. An existing plate keeps its note if `note` is empty."""
    plates = {compute_plate_key(text): text for text in texts}
    ListedPlate.objects.bulk_create(
        [
            ListedPlate(plate_list=plate_list, text=text, key=key, shape=fold_confusable_characters(key), note=note)
            for key, text in plates.items()
        ],
        batch_size=1000,
        update_conflicts=True,
        unique_fields=["plate_list", "key"],
        update_fields=["note"] if note else ["text"],
    )
    audit.record_action(user, audit.Action.LIST, f"Added to “{plate_list}”: {' '.join(plates.values())}")


@transaction.atomic
def remove_plates(plate_list: PlateList, ids: list[int], user: User) -> None:
    plates = plate_list.plates.filter(pk__in=ids)
    if texts := " ".join(plates.values_list("text", flat=True)):
        plates.delete()
        audit.record_action(user, audit.Action.LIST, f"Removed from “{plate_list}”: {texts}")


def search_registrations(query: str, user: User) -> QuerySet[Registration]:
    """Matches `query` against a substring of the plate or the owner, or the whole group name."""
    query = query.replace("\0", "").strip()[:200]
    audit.record_action(user, audit.Action.SEARCH, f"Register: {query or 'all'}")
    if not query:
        return Registration.objects.all()
    by_plate = Q(key__contains=compute_plate_key(normalise_plate_text(query)) or query)
    return Registration.objects.filter(by_plate | Q(owner__icontains=query) | Q(group_key=query.casefold()))


def require_unique_registration(vehicle: Registration) -> None:
    """Raises ValidationError if the plate and category are already registered. Call `vehicle.clean` first."""
    if Registration.objects.filter(key=vehicle.key, category_key=vehicle.category_key).exclude(pk=vehicle.pk).exists():
        raise ValidationError(_("The register already has this plate in this category."))


@transaction.atomic
def save_vehicle(vehicle: Registration, user: User) -> Registration:
    previous = Registration.objects.filter(pk=vehicle.pk).first()
    vehicle.save()
    change = f"Changed {_describe_instance(previous)} → " if previous else "Added "
    audit.record_action(user, audit.Action.REGISTER, change + _describe_instance(vehicle))
    return vehicle


@transaction.atomic
def remove_vehicle(vehicle: Registration, user: User) -> None:
    audit.record_action(user, audit.Action.REGISTER, f"Removed {_describe_instance(vehicle)}")
    vehicle.delete()


def check_file_size(size: int) -> None:
    """Raises ValidationError if `size`, in bytes, exceeds MAX_FILE_BYTES."""
    if size > spreadsheets.MAX_FILE_BYTES:
        raise ValidationError(_("The file is over %s MB. Split it.") % (spreadsheets.MAX_FILE_BYTES // 2**20))


@transaction.atomic
def import_vehicles(plan: ImportPlan, name: str, user: User) -> None:
    importing.apply_import_plan(plan)
    audit.record_action(
        user, audit.Action.REGISTER, f"Imported “{name}”: {plan.new_count} new, {plan.updated_count} updated"
    )
