import uuid

import django.core.serializers.json
import django.core.validators
import django.db.models.deletion
import django.db.models.functions.datetime
import django.utils.timezone
from django.db import migrations, models

import recognition.webhooks.models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("recognition", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Receiver",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=100, verbose_name="name")),
                (
                    "url",
                    models.CharField(
                        help_text="Events are posted here, as JSON.", max_length=2000, verbose_name="address"
                    ),
                ),
                ("email", models.EmailField(max_length=254, verbose_name="e-mail address")),
                ("authorization", models.TextField(blank=True)),
                (
                    "secret",
                    models.CharField(
                        default=recognition.webhooks.models.new_secret,
                        editable=False,
                        max_length=60,
                        verbose_name="signing secret",
                    ),
                ),
                ("wants_entries", models.BooleanField(default=False, verbose_name="new entries")),
                ("wants_corrections", models.BooleanField(default=False, verbose_name="corrections")),
                ("wants_allowed", models.BooleanField(default=False, verbose_name="allow list matches")),
                ("wants_watched", models.BooleanField(default=False, verbose_name="watch list matches")),
                ("has_all_cameras", models.BooleanField(default=True, editable=False)),
                (
                    "late_after",
                    models.PositiveIntegerField(
                        default=15,
                        help_text="An event that is sent longer than this after the vehicle was seen says that it is late.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(604800),
                        ],
                        verbose_name="late after, in seconds",
                    ),
                ),
                (
                    "drops_late",
                    models.BooleanField(
                        default=False,
                        help_text="For a barrier that opens on any request.",
                        verbose_name="never send late events",
                    ),
                ),
                ("is_active", models.BooleanField(default=True, verbose_name="in use")),
                ("failing_since", models.DateTimeField(editable=False, null=True)),
                (
                    "cameras",
                    models.ManyToManyField(
                        blank=True, related_name="+", to="recognition.camera", verbose_name="only these cameras"
                    ),
                ),
                (
                    "lists",
                    models.ManyToManyField(
                        blank=True, related_name="+", to="recognition.platelist", verbose_name="only these lists"
                    ),
                ),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="AlertEmail",
            fields=[],
            options={
                "verbose_name": "e-mail alert",
                "verbose_name_plural": "e-mail alerts",
                "proxy": True,
                "indexes": [],
                "constraints": [],
            },
            bases=("webhooks.receiver",),
        ),
        migrations.CreateModel(
            name="Webhook",
            fields=[],
            options={
                "verbose_name": "webhook",
                "proxy": True,
                "indexes": [],
                "constraints": [],
            },
            bases=("webhooks.receiver",),
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("message_id", models.UUIDField(default=uuid.uuid4, verbose_name="id")),
                (
                    "event",
                    models.CharField(
                        choices=[
                            ("entry.created", "entry.created"),
                            ("entry.corrected", "entry.corrected"),
                            ("entry.removed", "entry.removed"),
                            ("match.allow", "match.allow"),
                            ("match.watch", "match.watch"),
                            ("match.withdrawn", "match.withdrawn"),
                            ("test", "test"),
                        ],
                        max_length=20,
                        verbose_name="event",
                    ),
                ),
                ("subject", models.CharField(max_length=40)),
                ("plate", models.CharField(blank=True, max_length=16, verbose_name="plate")),
                ("data", models.JSONField(encoder=django.core.serializers.json.DjangoJSONEncoder, verbose_name="data")),
                (
                    "created_at",
                    models.DateTimeField(db_index=True, default=django.utils.timezone.now, verbose_name="created"),
                ),
                ("seen_at", models.DateTimeField(default=django.utils.timezone.now, verbose_name="vehicle seen")),
                ("expires_at", models.DateTimeField(verbose_name="late from")),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("waiting", "Waiting"),
                            ("sent", "Delivered"),
                            ("dropped", "Dropped as late"),
                            ("failed", "Given up"),
                        ],
                        default="waiting",
                        max_length=7,
                        verbose_name="state",
                    ),
                ),
                (
                    "due_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now(), verbose_name="next try"),
                ),
                ("attempts", models.PositiveIntegerField(default=0, verbose_name="tries")),
                ("tried_at", models.DateTimeField(null=True, verbose_name="last try")),
                ("outcome", models.CharField(blank=True, max_length=300, verbose_name="last answer")),
                (
                    "receiver",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="deliveries",
                        to="webhooks.receiver",
                        verbose_name="receiver",
                    ),
                ),
            ],
            options={
                "verbose_name": "delivery",
                "verbose_name_plural": "delivery log",
                "indexes": [
                    models.Index(
                        condition=models.Q(("state", "waiting")),
                        fields=["receiver", "due_at", "id"],
                        name="waiting_due",
                    ),
                    models.Index(
                        condition=models.Q(("state", "waiting")),
                        fields=["receiver", "expires_at"],
                        name="waiting_fresh",
                    ),
                    models.Index(
                        condition=models.Q(("state", "waiting")),
                        fields=["receiver", "subject", "id"],
                        name="waiting_subject",
                    ),
                ],
            },
        ),
    ]
