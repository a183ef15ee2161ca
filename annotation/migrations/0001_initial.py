import django.db.models.deletion
import django.db.models.functions.text
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("recognition", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Annotation",
            fields=[
                (
                    "photo",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="annotation",
                        serialize=False,
                        to="recognition.photo",
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[("draft", "Not verified"), ("verified", "Verified"), ("set_aside", "Set aside")],
                        default="draft",
                        max_length=9,
                    ),
                ),
                ("boxed", models.JSONField(default=list)),
                (
                    "side",
                    models.CharField(
                        blank=True, choices=[("train", "Train"), ("test", "Test")], db_index=True, max_length=5
                    ),
                ),
                ("revision", models.PositiveIntegerField(default=0)),
                ("stamp", models.CharField(blank=True, max_length=40)),
                (
                    "origin",
                    models.CharField(
                        choices=[("model", "Model"), ("import", "Import"), ("person", "Person")], max_length=6
                    ),
                ),
                ("verified_at", models.DateTimeField(null=True)),
                (
                    "verified_by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Dataset",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=100, verbose_name="name")),
                ("photos", models.ManyToManyField(related_name="datasets", to="recognition.photo")),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Label",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.CharField(choices=[("plate", "Plate"), ("vehicle", "Vehicle")], max_length=7)),
                ("box", models.JSONField()),
                ("text", models.CharField(blank=True, max_length=17)),
                ("plate", models.CharField(blank=True, db_index=True, max_length=16)),
                (
                    "origin",
                    models.CharField(
                        choices=[("model", "Model"), ("import", "Import"), ("person", "Person")], max_length=6
                    ),
                ),
                (
                    "annotation",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="labels", to="annotation.annotation"
                    ),
                ),
                (
                    "author",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="TrainingRun",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.CharField(max_length=20)),
                ("minutes", models.FloatField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("rival", models.CharField(blank=True, max_length=40)),
                ("trained_on", models.PositiveIntegerField(null=True)),
                ("held_out", models.PositiveIntegerField(null=True)),
                ("curve", models.JSONField(default=list)),
                ("log", models.TextField(blank=True)),
                (
                    "finding",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("better", "It is better than the live model on this site's held-out data."),
                            ("first", "It is the first model of its kind."),
                            (
                                "not_better",
                                "It is no better than the live model on this site's held-out data. Verify more photos, or train for longer.",
                            ),
                            ("too_few", "This site has too little held-out data to tell whether it is better."),
                            (
                                "labels_doubted",
                                "The labels contradict many of the reads that the live model is sure of, so they may be wrong. Check them.",
                            ),
                            (
                                "forgot",
                                "It does worse on the general check, so it would fail on plates unlike those it learnt.",
                            ),
                            ("lost_vehicles", "It misses vehicles that the live model finds."),
                            (
                                "lost_reads",
                                "Plates that are read with the live model's boxes are misread with its boxes.",
                            ),
                        ],
                        max_length=20,
                    ),
                ),
                ("report", models.JSONField(null=True)),
                (
                    "job",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT, related_name="run", to="recognition.job"
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "version",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="runs",
                        to="recognition.modelversion",
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
            },
        ),
        migrations.CreateModel(
            name="Transfer",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.CharField(choices=[("import", "Import"), ("export", "Export")], max_length=6)),
                ("options", models.JSONField(default=dict)),
                ("report", models.JSONField(null=True)),
                ("received", models.PositiveBigIntegerField(default=0)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "dataset",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="transfers",
                        to="annotation.dataset",
                    ),
                ),
                (
                    "job",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="transfer",
                        to="recognition.job",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
            },
        ),
        migrations.CreateModel(
            name="Version",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("marks", models.JSONField()),
                (
                    "state",
                    models.CharField(
                        choices=[("draft", "Not verified"), ("verified", "Verified"), ("set_aside", "Set aside")],
                        max_length=9,
                    ),
                ),
                (
                    "origin",
                    models.CharField(
                        choices=[("model", "Model"), ("import", "Import"), ("person", "Person")], max_length=6
                    ),
                ),
                ("saved_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "annotation",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="versions", to="annotation.annotation"
                    ),
                ),
                (
                    "author",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
            },
        ),
        migrations.AddConstraint(
            model_name="dataset",
            constraint=models.UniqueConstraint(
                django.db.models.functions.text.Lower("name"),
                name="dataset_name",
                violation_error_message="Another dataset has this name.",
            ),
        ),
    ]
