from django.db import models
from django.utils.translation import gettext_lazy as _

from recognition.engine.geometry import Box
from recognition.evaluation.failures import Cause
from recognition.models import Job, Photo

CAUSE_LABELS = {
    Cause.WRONGLY_ACCEPTED.value: _("Wrongly accepted"),
    Cause.MISSED.value: _("Missed"),
    Cause.LOOSE_BOX.value: _("Loose box"),
    Cause.MISREAD.value: _("Misread"),
}
VIEW_MARGIN_RATIOS = 0.3, 0.6


class HeldOutFailure(models.Model):
    """A model's failure on a held-out plate. The job's options name the model. Boxes are in the photo as shown."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="+")
    photo = models.ForeignKey(Photo, models.CASCADE, related_name="+")
    cause = models.CharField(max_length=9, choices=CAUSE_LABELS)
    label_box = models.JSONField(null=True)
    label_text = models.CharField(max_length=17, blank=True)
    model_box = models.JSONField(null=True)
    model_text = models.CharField(max_length=17, blank=True)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.get_cause_display()

    @property
    def boxes(self) -> dict[str, Box]:
        return {name: Box(*box) for name, box in (("label", self.label_box), ("model", self.model_box)) if box}

    @property
    def view_box(self) -> Box:
        """The part of the photo that shows both boxes."""
        x0, y0, x1, y1 = zip(*self.boxes.values(), strict=True)
        return Box(*Box(min(x0), min(y0), max(x1), max(y1)).add_margin(*VIEW_MARGIN_RATIOS).round_edges())
