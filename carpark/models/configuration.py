import secrets

from django.core.validators import MaxValueValidator, RegexValidator
from django.db import models
from django.utils.translation import gettext_lazy as _

from recognition.models import Camera, SiteSettings
from recognition.models.vehicle_labels import VEHICLE_TYPE_LABELS


def is_car_park_enabled() -> bool:
    return SiteSettings.objects.filter(has_car_park=True).exists()


def generate_sign_token() -> str:
    return secrets.token_hex(16)


class CarParkSettings(models.Model):
    """A singleton row. The switch is `SiteSettings.has_car_park`."""

    name = models.CharField(_("name on receipts"), max_length=100, blank=True)
    currency = models.CharField(
        _("currency"),
        max_length=3,
        default="BTN",
        validators=[RegexValidator(r"^[A-Z]{3}\Z", _("Give three capital letters, such as BTN."))],
        help_text=_("It cannot change after the first payment."),
    )
    grace_minutes = models.PositiveSmallIntegerField(
        _("minutes to leave after paying"), default=15, validators=[MaxValueValidator(24 * 60)]
    )
    qr_image = models.BinaryField(default=b"")  # PNG
    sign_token = models.CharField(max_length=32, default=generate_sign_token, editable=False)

    class Meta:
        verbose_name = verbose_name_plural = _("car park settings")

    def __str__(self) -> str:
        return str(_("Car park settings"))

    @classmethod
    def get_current(cls) -> "CarParkSettings":
        return cls.objects.get_or_create(pk=1)[0]


class Area(models.Model):
    """The spaces for the vehicles of one type, or of all, that arrive through some gates."""

    name = models.CharField(_("name"), max_length=100, unique=True)
    capacity = models.PositiveIntegerField(_("spaces"), validators=[MaxValueValidator(1_000_000)])
    vehicle_type = models.CharField(
        _("vehicle type"),
        max_length=13,
        choices=VEHICLE_TYPE_LABELS,
        blank=True,
        help_text=_("Leave it empty for all. A vehicle of unknown type counts as a car."),
    )
    cameras = models.ManyToManyField(
        Camera, blank=True, verbose_name=_("entrances"), related_name="+", help_text=_("With none ticked, all count.")
    )
    is_full = models.BooleanField(default=False, editable=False)  # as last published

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name
