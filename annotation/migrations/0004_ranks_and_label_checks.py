import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("annotation", "0003_transfer_new_dataset_name"),
        ("recognition", "0004_reading_attributes"),
    ]

    operations = [
        migrations.CreateModel(
            name="LabelCheck",
            fields=[
                (
                    "annotation",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="label_check",
                        serialize=False,
                        to="annotation.annotation",
                    ),
                ),
                ("revision", models.PositiveIntegerField()),
                ("photo_status", models.CharField(max_length=6)),
                ("checked_at", models.DateTimeField()),
                ("warnings", models.CharField(blank=True, max_length=200)),
            ],
        ),
        migrations.CreateModel(
            name="Rank",
            fields=[
                (
                    "photo",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="rank",
                        serialize=False,
                        to="recognition.photo",
                    ),
                ),
                ("signature", models.BinaryField()),
                ("priority", models.FloatField(default=0)),
                (
                    "reason",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("disagreement", "Read otherwise in a similar photo"),
                            ("uncertain", "Doubtful read"),
                            ("no_plate", "No plate read"),
                            ("new_pattern", "A new kind of number"),
                            ("new_scene", "Unlike the verified photos"),
                        ],
                        max_length=12,
                    ),
                ),
                ("confidence", models.FloatField(default=0)),
                ("is_duplicate", models.BooleanField(default=False)),
                ("ranked_at", models.DateTimeField(null=True)),
            ],
        ),
    ]
