from typing import Any

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.utils import timezone


class AddColumn(migrations.AddField):
    """Adds a nullable or constant-default column in place. On SQLite, AddField would copy the table for each."""

    def database_forwards(self, app_label: str, schema_editor: Any, from_state: Any, to_state: Any) -> None:
        model = to_state.apps.get_model(app_label, self.model_name)
        BaseDatabaseSchemaEditor.add_field(schema_editor, model, model._meta.get_field(self.name))


class Migration(migrations.Migration):
    dependencies = [
        ("recognition", "0004_reading_attributes"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Observation",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("note", "Note"),
                            ("merge", "Merged"),
                            ("split", "Split"),
                            ("move", "Moved"),
                            ("closure", "Visit closed"),
                            ("withdrawal", "Typed plate withdrawn"),
                            ("vehicle", "Vehicle corrected"),
                            ("decision", "Guard's decision"),
                            ("departure", "The vehicle left"),
                        ],
                        max_length=10,
                    ),
                ),
                ("note", models.CharField(blank=True, max_length=200)),
                ("details", models.JSONField(default=dict)),
                ("at", models.DateTimeField(default=timezone.now)),
                ("undone_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Sighting",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("direction", models.CharField(max_length=6)),
                ("at", models.DateTimeField()),
                ("live_at", models.DateTimeField(null=True)),
                ("live_until", models.DateTimeField(null=True)),
                ("text", models.CharField(blank=True, max_length=16)),
                ("state", models.CharField(max_length=11)),
                ("key", models.CharField(blank=True, max_length=16)),
                ("read_key", models.CharField(blank=True, max_length=16)),
                ("watched_keys", models.JSONField(default=list)),
                ("rank", models.PositiveSmallIntegerField()),
                ("score", models.FloatField(default=0)),
                ("source_photo_id", models.BigIntegerField(null=True)),
                ("box", models.JSONField(null=True)),
                ("vehicle_box", models.JSONField(null=True)),
                ("look", models.BinaryField(default=b"")),
                ("vehicle_type", models.CharField(blank=True, max_length=13)),
                ("vehicle_colour", models.CharField(blank=True, max_length=6)),
                ("is_foreground", models.BooleanField(default=True)),
                ("is_active", models.BooleanField(default=True)),
                ("is_fixed", models.BooleanField(default=False)),
                ("is_split", models.BooleanField(default=False)),
                ("has_observations", models.BooleanField(default=False)),
                ("links", models.JSONField(default=list)),
                ("created_entry_id", models.BigIntegerField(null=True)),
            ],
        ),
        migrations.RemoveIndex(
            model_name="entry",
            name="recognition_camera__d19eb4_idx",
        ),
        AddColumn(
            model_name="entry",
            name="allowed_at",
            field=models.DateTimeField(null=True),
        ),
        AddColumn(
            model_name="entry",
            name="anchors",
            field=models.JSONField(null=True),
        ),
        AddColumn(
            model_name="entry",
            name="decision",
            field=models.CharField(
                blank=True,
                choices=[("allow", "Allowed"), ("deny", "Denied"), ("ask", "Check")],
                db_default="",
                default="",
                max_length=5,
            ),
        ),
        AddColumn(
            model_name="entry",
            name="guard_decision",
            field=models.CharField(
                blank=True,
                choices=[("allow", "Allowed"), ("deny", "Denied"), ("ask", "Check")],
                db_default="",
                default="",
                max_length=5,
            ),
        ),
        AddColumn(
            model_name="entry",
            name="has_type_mismatch",
            field=models.BooleanField(db_default=False, default=False),
        ),
        AddColumn(
            model_name="entry",
            name="is_foreground",
            field=models.BooleanField(db_default=True, default=True),
        ),
        AddColumn(
            model_name="entry",
            name="live_at",
            field=models.DateTimeField(null=True),
        ),
        AddColumn(
            model_name="entry",
            name="live_until",
            field=models.DateTimeField(null=True),
        ),
        AddColumn(
            model_name="entry",
            name="reason",
            field=models.CharField(blank=True, db_default="", default="", max_length=20),
        ),
        AddColumn(
            model_name="entry",
            name="vehicle_colour",
            field=models.CharField(
                choices=[
                    ("black", "Black"),
                    ("white", "White"),
                    ("grey", "Grey or silver"),
                    ("red", "Red"),
                    ("orange", "Orange"),
                    ("yellow", "Yellow"),
                    ("green", "Green"),
                    ("blue", "Blue"),
                    ("brown", "Brown"),
                ],
                max_length=6,
                null=True,
            ),
        ),
        AddColumn(
            model_name="entry",
            name="vehicle_type",
            field=models.CharField(
                choices=[
                    ("car", "Car"),
                    ("two_wheeler", "Two-wheeler"),
                    ("three_wheeler", "Three-wheeler"),
                    ("bus", "Bus"),
                    ("truck", "Truck"),
                ],
                max_length=13,
                null=True,
            ),
        ),
        migrations.AddField(
            model_name="photo",
            name="clock_lag_seconds",
            field=models.FloatField(null=True),
        ),
        migrations.AddField(
            model_name="photo",
            name="live_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AlterField(
            model_name="photo",
            name="purpose",
            field=models.CharField(
                choices=[("gate", "Gate"), ("training", "Training"), ("sample", "Sample")], default="gate", max_length=8
            ),
        ),
        migrations.AddIndex(
            model_name="entry",
            index=models.Index(condition=models.Q(("live_at__isnull", False)), fields=["live_at"], name="entries_live"),
        ),
        migrations.AddIndex(
            model_name="entry",
            index=models.Index(
                condition=models.Q(("live_at__isnull", False)),
                fields=["camera", "live_at"],
                name="entries_live_by_camera",
            ),
        ),
        migrations.AddIndex(
            model_name="entry",
            index=models.Index(
                condition=models.Q(("vehicle_type__isnull", False)),
                fields=["vehicle_type", "at", "id"],
                name="entries_by_type",
            ),
        ),
        migrations.AddIndex(
            model_name="entry",
            index=models.Index(
                condition=models.Q(("vehicle_colour__isnull", False)),
                fields=["vehicle_colour", "at", "id"],
                name="entries_by_colour",
            ),
        ),
        migrations.AddField(
            model_name="observation",
            name="by",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddField(
            model_name="observation",
            name="camera",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="recognition.camera",
            ),
        ),
        migrations.AddField(
            model_name="sighting",
            name="camera",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="recognition.camera"
            ),
        ),
        migrations.AddField(
            model_name="sighting",
            name="entry",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="sightings",
                to="recognition.entry",
            ),
        ),
        migrations.AddField(
            model_name="sighting",
            name="reading",
            field=models.OneToOneField(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="sighting",
                to="recognition.reading",
            ),
        ),
        migrations.AddField(
            model_name="sighting",
            name="typed_by",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddField(
            model_name="observation",
            name="other",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="recognition.sighting"
            ),
        ),
        migrations.AddField(
            model_name="observation",
            name="sighting",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="observations", to="recognition.sighting"
            ),
        ),
        migrations.AddIndex(
            model_name="sighting",
            index=models.Index(fields=["camera", "at", "id"], name="recognition_camera__7e899c_idx"),
        ),
        migrations.AddIndex(
            model_name="sighting",
            index=models.Index(fields=["entry", "at", "id"], name="recognition_entry_i_478a9c_idx"),
        ),
        migrations.AddIndex(
            model_name="sighting",
            index=models.Index(fields=["key", "at", "id"], name="recognition_key_a9e835_idx"),
        ),
    ]
