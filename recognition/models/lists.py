from django.conf import settings
from django.db import models
from django.urls import reverse
from django.utils.translation import gettext_lazy as _

from recognition.models.entry import Entry
from recognition.models.partial_keys import build_suffix_indexes


class PlateList(models.Model):
    class Kind(models.TextChoices):
        ALLOW = "allow", _("Allow")
        WATCH = "watch", _("Watch")

    name = models.CharField(_("name"), max_length=100, unique=True)
    kind = models.CharField(_("kind"), max_length=5, choices=Kind, default=Kind.WATCH)
    group = models.CharField(
        _("register group"),
        max_length=200,
        blank=True,
        help_text=_("Optional. The register's vehicles in this group are on the list too, within their valid dates."),
    )
    is_active = models.BooleanField(_("in use"), default=True)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("list", args=[self.pk])


class ListedPlate(models.Model):
    plate_list = models.ForeignKey(PlateList, models.CASCADE, related_name="plates")
    text = models.CharField(max_length=16)
    key = models.CharField(max_length=16, db_index=True)
    shape = models.CharField(max_length=16, db_index=True)
    note = models.CharField(max_length=200, blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["plate_list", "key"], name="listed_once")]
        indexes = build_suffix_indexes("listed")

    def __str__(self) -> str:
        return self.text


class MatchQuerySet(models.QuerySet["Match"]):
    def filter_unacknowledged(self) -> "MatchQuerySet":
        return self.filter(acknowledged_at=None)


class Match(models.Model):
    """A match between an entry and a list. A watch match is an alert until a person acknowledges it."""

    entry = models.ForeignKey(Entry, models.CASCADE, related_name="matches")
    plate_list = models.ForeignKey(PlateList, models.PROTECT, related_name="matches")
    listed_text = models.CharField(max_length=16)
    note = models.CharField(max_length=200, blank=True)
    is_near = models.BooleanField()  # the read is doubtful, or only resembles the listed plate
    is_withdrawn = models.BooleanField(default=False)  # acknowledged, and then undone by a correction
    acknowledged_at = models.DateTimeField(null=True)  # set at creation for an allow match
    acknowledged_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+")

    objects = MatchQuerySet.as_manager()

    class Meta:
        indexes = [models.Index(fields=["id"], condition=models.Q(acknowledged_at=None), name="open_matches")]

    def __str__(self) -> str:
        return f"{self.listed_text}: {self.plate_list}"

    @property
    def is_watch(self) -> bool:
        return self.plate_list.kind == PlateList.Kind.WATCH
