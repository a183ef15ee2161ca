from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.utils.translation import gettext_lazy as _

from recognition.catalog.methods import DETECTOR_ROLE, METHODS_BY_ROLE, NEURAL_METHOD, READER_ROLE, Method
from recognition.engine.regions import DEFAULT_REGIONS

MAX_TRAINING_MINUTES = 24 * 60


def detectors() -> list[tuple[str, str]]:
    return [(name, name) for name in METHODS_BY_ROLE[DETECTOR_ROLE]]


def readers() -> list[tuple[str, str]]:
    return [(name, name) for name in METHODS_BY_ROLE[READER_ROLE]]


def get_default_regions() -> list[str]:
    return list(DEFAULT_REGIONS)


class SiteSettings(models.Model):
    """A singleton row."""

    regions = models.JSONField(_("expected regions"), default=get_default_regions)  # region codes, or ["any"]
    # The TOML text of each expected region that is the site's own, by code, for backups and other machines.
    region_files = models.JSONField(default=dict, editable=False)
    capacity = models.PositiveIntegerField(
        _("capacity"), null=True, blank=True, help_text=_("How many vehicles fit inside. Leave it empty for no limit.")
    )
    has_car_park = models.BooleanField(
        _("paid car park"),
        default=False,
        db_default=False,
        help_text=_("Adds tariffs and the exit desk. Any vehicle that has a tariff is then allowed in."),
    )
    car_park_since = models.DateTimeField(null=True, editable=False)  # earlier exits owe nothing
    spot_check_percent = models.FloatField(
        _("spot checks, in percent"),
        default=2,
        validators=[MinValueValidator(0), MaxValueValidator(100)],
        help_text=_("The share of accepted reads that is reviewed anyway, to measure the site's accuracy."),
    )
    detector = models.CharField(_("find plates with"), max_length=20, choices=detectors, default=NEURAL_METHOD)
    reader = models.CharField(_("read plates with"), max_length=20, choices=readers, default=NEURAL_METHOD)
    approve_models = models.BooleanField(
        _("approve new models"), default=False, help_text=_("A better model waits until you put it live.")
    )
    training_minutes = models.PositiveIntegerField(
        _("minutes of training"),
        default=15,
        validators=[MinValueValidator(1), MaxValueValidator(MAX_TRAINING_MINUTES)],
        help_text=_("The time budget of scheduled runs, and the one offered for others."),
    )
    retrain_hour = models.PositiveSmallIntegerField(
        _("retrain daily at"),
        null=True,
        blank=True,
        choices=[(hour, f"{hour:02}:00") for hour in range(24)],
        help_text=_("Leave it empty to retrain only when asked."),
    )
    retrain_after = models.PositiveIntegerField(
        _("new examples for a scheduled run"),
        default=200,
        validators=[MinValueValidator(1)],
        help_text=_("Verified photos for the detector, or plates for the reader, since its last run."),
    )

    class Meta:
        verbose_name = verbose_name_plural = _("site settings")

    def __str__(self) -> str:
        return str(_("Site settings"))

    def is_method_selected(self, method: Method) -> bool:
        """A role that has no setting has one method, which is always selected."""
        return getattr(self, method.role, method.name) == method.name

    @classmethod
    def get_current(cls) -> "SiteSettings":
        return cls.objects.get_or_create(pk=1)[0]

    @classmethod
    def lock_entries(cls) -> "SiteSettings":
        """Held to the end of each transaction that changes entries, as one plate's visits span every camera."""
        return cls.objects.select_for_update().get_or_create(pk=1)[0]
