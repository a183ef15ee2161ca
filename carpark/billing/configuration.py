"""Changes to tariffs and areas. Each writes an audit record."""

from django.core.exceptions import ValidationError
from django.db import transaction
from django.forms import model_to_dict
from django.utils.translation import gettext as _

from carpark.billing import occupancy
from carpark.models import Area, Charge, Payment, Tariff
from recognition.accounts import audit
from recognition.accounts.models import User
from recognition.models import SiteSettings


def _describe_row(row: Tariff | Area) -> str:
    return f"{row._meta.model_name}: {audit.format_fields(model_to_dict(row))}"


@transaction.atomic
def record_saved_row(row: Tariff | Area, user: User) -> None:
    """Call it once `row` and its relations are saved."""
    audit.record_action(user, audit.Action.CAR_PARK, f"Saved {_describe_row(row)}")
    if isinstance(row, Area) and SiteSettings.lock_entries().has_car_park:
        occupancy.publish_changes()


def has_been_charged(tariff: Tariff) -> bool:
    return Charge.objects.filter(tariff=tariff).exists() or Payment.objects.filter(tariff=tariff).exists()


@transaction.atomic
def delete_row(row: Tariff | Area, user: User) -> None:
    SiteSettings.lock_entries()
    if isinstance(row, Tariff) and has_been_charged(row):
        raise ValidationError(_("This tariff has been charged. End it with “valid until” instead."))
    audit.record_action(user, audit.Action.CAR_PARK, f"Deleted {_describe_row(row)}")
    row.delete()
