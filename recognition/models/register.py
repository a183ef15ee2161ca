from datetime import date

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import models
from django.db.models import Q
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from recognition.models.partial_keys import build_suffix_indexes
from recognition.plate_text import compute_plate_key, fold_confusable_characters, parse_plate_text


class RegistrationQuerySet(models.QuerySet["Registration"]):
    def filter_valid_on(self, day: date) -> "RegistrationQuerySet":
        return self.exclude(Q(valid_from__gt=day) | Q(valid_until__lt=day))


class Registration(models.Model):
    """A vehicle in the register. One number may be issued to vehicles of different categories."""

    text = models.CharField(_("plate"), max_length=30)
    owner = models.CharField(_("owner"), max_length=200, blank=True)
    category = models.CharField(_("category"), max_length=200, blank=True)
    group = models.CharField(_("group"), max_length=200, blank=True)
    valid_from = models.DateField(_("valid from"), null=True, blank=True)
    valid_until = models.DateField(_("valid until"), null=True, blank=True)

    # Normalised values for comparison, set by clean().
    key = models.CharField(max_length=16, editable=False)
    shape = models.CharField(max_length=16, editable=False, db_index=True)
    category_key = models.TextField(editable=False)
    group_key = models.TextField(editable=False, db_index=True)

    objects = RegistrationQuerySet.as_manager()

    class Meta:
        ordering = ["key", "category_key"]
        constraints = [models.UniqueConstraint(fields=["key", "category_key"], name="registered_once")]
        indexes = build_suffix_indexes("registered")

    def __str__(self) -> str:
        return self.text

    def clean(self) -> None:
        self.text = parse_plate_text(self.text)
        self.key, self.shape = compute_plate_key(self.text), fold_confusable_characters(self.text)
        self.category_key, self.group_key = self.category.casefold(), self.group.casefold()
        if self.valid_from and self.valid_until and self.valid_until < self.valid_from:
            raise ValidationError(_("It is valid until a day before it is valid from."))

    @property
    def is_not_yet_valid(self) -> bool:
        return bool(self.valid_from and self.valid_from > timezone.localdate())

    @property
    def is_expired(self) -> bool:
        return bool(self.valid_until and self.valid_until < timezone.localdate())


class PendingImport(models.Model):
    """The file that a user is previewing."""

    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    name = models.CharField(max_length=255)
    content = models.BinaryField()

    def __str__(self) -> str:
        return self.name
