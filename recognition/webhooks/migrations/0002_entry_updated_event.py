from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("webhooks", "0001_initial"),
    ]

    operations = [
        migrations.AlterField(
            model_name="delivery",
            name="event",
            field=models.CharField(
                choices=[
                    ("entry.created", "entry.created"),
                    ("entry.corrected", "entry.corrected"),
                    ("entry.updated", "entry.updated"),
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
    ]
