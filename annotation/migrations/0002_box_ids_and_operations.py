import django.db.models.deletion
from django.apps.registry import Apps
from django.conf import settings
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.models.functions import Cast


def assign_box_ids(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    labels = apps.get_model("annotation", "Label").objects.using(schema_editor.connection.alias)
    labels.update(key=Cast("id", models.CharField()))


class Migration(migrations.Migration):
    dependencies = [
        ("annotation", "0001_initial"),
        ("recognition", "0004_reading_attributes"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.RemoveField(
            model_name="annotation",
            name="stamp",
        ),
        migrations.AddField(
            model_name="label",
            name="key",
            field=models.CharField(default="", max_length=40),
            preserve_default=False,
        ),
        migrations.AddField(
            model_name="label",
            name="vehicle_colour",
            field=models.CharField(
                blank=True,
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
            ),
        ),
        migrations.AddField(
            model_name="label",
            name="vehicle_type",
            field=models.CharField(
                blank=True,
                choices=[
                    ("car", "Car"),
                    ("two_wheeler", "Two-wheeler"),
                    ("three_wheeler", "Three-wheeler"),
                    ("bus", "Bus"),
                    ("truck", "Truck"),
                ],
                max_length=13,
            ),
        ),
        migrations.CreateModel(
            name="Lease",
            fields=[
                (
                    "photo",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="lease",
                        serialize=False,
                        to="recognition.photo",
                    ),
                ),
                ("expires_at", models.DateTimeField()),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="AppliedOperation",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.CharField(max_length=40)),
                (
                    "photo",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="recognition.photo",
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("photo", "key"), name="operation_identity")],
            },
        ),
        migrations.RunPython(assign_box_ids, migrations.RunPython.noop),
    ]
