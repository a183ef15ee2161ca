"""Users, API keys and audit records."""

import hashlib
import secrets
from typing import Any

from django.contrib.auth.models import AbstractUser
from django.core.exceptions import ValidationError
from django.core.validators import MinValueValidator
from django.db import models, transaction
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from recognition.accounts.roles import ROLE_PERMISSIONS, Permission, Role


class User(AbstractUser):
    role = models.CharField(_("role"), max_length=20, choices=Role, default=Role.VIEWER)

    def save(self, *args: Any, **kwargs: Any) -> None:
        if self._state.adding and self.is_superuser:  # as `createsuperuser` makes them
            self.role = Role.ADMINISTRATOR
        self.is_staff = self.is_superuser = self.role == Role.ADMINISTRATOR
        super().save(*args, **kwargs)

    @property
    def permissions(self) -> set[Permission]:
        return ROLE_PERMISSIONS[self.role]


class ApiKey(models.Model):
    name = models.CharField(_("name"), max_length=100)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    # Verdicts, labels and audit records reference this inactive user.
    account = models.OneToOneField(User, models.PROTECT, editable=False, related_name="key")
    role = models.CharField(_("role"), max_length=20, choices=Role, default=Role.GUARD)
    camera = models.ForeignKey(
        "recognition.Camera",
        models.CASCADE,
        verbose_name=_("only for camera"),
        null=True,
        blank=True,
        related_name="keys",
        help_text=_("Optional. The key can then only upload this camera's photos and fetch their results."),
    )
    rate_limit = models.PositiveIntegerField(
        _("requests a minute"),
        null=True,
        blank=True,
        validators=[MinValueValidator(1)],
        help_text=_("Leave it empty for the site's limit."),
    )
    is_active = models.BooleanField(_("active"), default=True, help_text=_("Clear this to revoke the key."))
    created_at = models.DateTimeField(_("created"), auto_now_add=True)
    used_at = models.DateTimeField(_("last used"), null=True, editable=False)

    class Meta:
        verbose_name = _("API key")

    def __str__(self) -> str:
        return self.name

    @property
    def permissions(self) -> set[Permission]:
        return ROLE_PERMISSIONS[self.role]

    def clean(self) -> None:
        if self.camera_id and self.role != Role.GUARD:
            raise ValidationError({"role": _("A camera's key must have the Guard role.")})

    @staticmethod
    def compute_digest(key: str) -> str:
        return hashlib.sha256(key.encode()).hexdigest()

    @transaction.atomic
    def issue_secret(self) -> str:
        """Generates a secret, saves the key with its digest, and returns the secret, which is not stored."""
        key = secrets.token_hex(24)
        self.digest = self.compute_digest(key)
        self.full_clean(exclude=["account"])
        # Usernames cannot contain spaces, so this name cannot collide with a person's.
        self.account = User.objects.create_user(f"{self.name} (key {self.digest[:6]})", is_active=False)
        self.save()
        return key


class AuditRecord(models.Model):
    class Action(models.TextChoices):
        SEARCH = "search", _("Search")
        EXPORT = "export", _("Export")
        CORRECTION = "correction", _("Correction")
        LIST = "list", _("List change")
        REGISTER = "register", _("Register change")
        MODEL = "model", _("Model change")
        DELETION = "deletion", _("Deletion")
        CAR_PARK = "car_park", _("Car park")

    at = models.DateTimeField(_("time"), default=timezone.now, db_index=True)
    user = models.ForeignKey(User, models.PROTECT, verbose_name=_("user"), null=True, related_name="+", db_index=False)
    action = models.CharField(_("action"), max_length=10, choices=Action)
    details = models.TextField(_("details"))

    class Meta:
        verbose_name, verbose_name_plural = _("audit record"), _("audit log")
        indexes = [models.Index(fields=["user", "at"])]

    def __str__(self) -> str:
        return str(self.get_action_display())
