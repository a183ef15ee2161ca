"""The annotation queue's state for each training photo."""

from django.db import models
from django.utils.translation import gettext_lazy as _

from recognition.accounts.models import User
from recognition.models import Photo


class Lease(models.Model):
    """Reserves a photo for one annotator. It is advisory: other annotators can still open and edit the photo."""

    photo = models.OneToOneField(Photo, models.CASCADE, primary_key=True, related_name="lease")
    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return str(self.photo)


class Reason(models.TextChoices):
    """Why a photo is useful to label."""

    DISAGREEMENT = "disagreement", _("Read otherwise in a similar photo")
    UNCERTAIN = "uncertain", _("Doubtful read")
    NO_PLATE = "no_plate", _("No plate read")
    NEW_PATTERN = "new_pattern", _("A new kind of number")
    NEW_SCENE = "new_scene", _("Unlike the verified photos")


class Rank(models.Model):
    """A cache of a training photo's usefulness, computed by `ranking`."""

    photo = models.OneToOneField(Photo, models.CASCADE, primary_key=True, related_name="rank")
    signature = models.BinaryField()  # empty if the photo's file is missing
    priority = models.FloatField(default=0)  # from 0 to 1
    reason = models.CharField(max_length=12, choices=Reason, blank=True)
    confidence = models.FloatField(default=0)  # the lowest among the plates of its main vehicles
    is_duplicate = models.BooleanField(default=False)
    ranked_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return str(self.photo)
