"""The filters and the priority order of the annotation queue."""

from typing import Any

from django import forms
from django.db.models import Case, Exists, FloatField, OuterRef, Q, Value, When
from django.db.models.functions import Coalesce
from django.utils.translation import gettext_lazy as _

from annotation.models import Dataset, Origin, State, Version, get_training_photos
from recognition.accounts.models import User
from recognition.models import Camera, Photo
from recognition.models.photo import PhotoQuerySet

PENDING_FILTER, DUPLICATE_FILTER = "waiting", "duplicates"
STATE_FILTER_LABELS = {
    PENDING_FILTER: _("To do"),
    State.VERIFIED.value: _("Verified"),
    State.SET_ASIDE.value: _("Set aside"),
    DUPLICATE_FILTER: _("Near-duplicates"),
}
# Each is (label, lowest confidence, exclusive upper bound).
CONFIDENCE_RANGES = {
    "high": (_("99% or more"), 0.99, 2.0),
    "medium": (_("90% to 99%"), 0.9, 0.99),
    "low": (_("Under 90%"), 0.0, 0.9),
}
# A photo's priority is its Rank's, from 0 to 1, or one of these constants.
FROM_REVIEW_PRIORITY, DRAFT_PRIORITY = 3.0, 2.0
UNRANKED_PRIORITY, UNREAD_PRIORITY = 0.0, -1.0
IS_DUPLICATE = Q(annotation=None, rank__is_duplicate=True)


class QueueFilterForm(forms.Form):
    dataset = forms.ModelChoiceField(Dataset.objects.all(), label=_("Dataset"), empty_label=_("All"), required=False)
    camera = forms.ModelChoiceField(
        Camera.objects.filter(pk__in=get_training_photos().values("camera")),
        label=_("Camera"),
        empty_label=_("All"),
        required=False,
    )
    show = forms.ChoiceField(choices=STATE_FILTER_LABELS, label=_("State"), required=False)
    confidence = forms.ChoiceField(
        choices={"": _("Any")} | {name: row[0] for name, row in CONFIDENCE_RANGES.items()},
        label=_("Confidence"),
        required=False,
    )
    annotator = forms.ModelChoiceField(
        User.objects.filter(Exists(Version.objects.filter(author=OuterRef("pk")))).order_by("username"),
        label=_("Annotator"),
        empty_label=_("Anyone"),
        required=False,
    )

    def get_filters(self) -> dict[str, Any]:
        """Returns the arguments of `get_queue_photos`. An invalid value, such as a deleted dataset's id, is omitted."""
        self.is_valid()
        return {"dataset": None, "show": PENDING_FILTER} | {
            name: value for name, value in self.cleaned_data.items() if value
        }


def get_queue_photos(
    dataset: Dataset | None,
    show: str = PENDING_FILTER,
    camera: Camera | None = None,
    confidence: str = "",
    annotator: User | None = None,
) -> PhotoQuerySet:
    photos = get_training_photos(dataset)
    if camera:
        photos = photos.filter(camera=camera)
    if annotator:
        photos = photos.filter(pk__in=Version.objects.filter(author=annotator).values("annotation"))
    if confidence:
        _label, low, high = CONFIDENCE_RANGES[confidence]
        photos = photos.filter(rank__confidence__gte=low, rank__confidence__lt=high)
    if show != PENDING_FILTER:
        return photos.filter(IS_DUPLICATE if show == DUPLICATE_FILTER else Q(annotation__state=show)).order_by("-id")
    priority = Case(
        When(annotation__origin=Origin.MODEL, then=Value(FROM_REVIEW_PRIORITY)),
        When(annotation__origin=Origin.PERSON, then=Value(DRAFT_PRIORITY)),
        When(status=Photo.Status.QUEUED, then=Value(UNREAD_PRIORITY)),
        default=Coalesce("rank__priority", Value(UNRANKED_PRIORITY)),
        output_field=FloatField(),
    )
    is_original = Q(rank=None) | Q(rank__is_duplicate=False)
    pending = photos.filter(Q(is_original, annotation=None) | Q(annotation__state=State.DRAFT))
    return pending.exclude(status=Photo.Status.FAILED).alias(priority=priority).order_by("-priority", "id")
