from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("webhooks", "0002_entry_updated_event"),
    ]

    operations = [
        migrations.AddField(
            model_name="receiver",
            name="wants_occupancy",
            field=models.BooleanField(db_default=False, default=False, verbose_name="full and no longer full"),
        ),
        migrations.AddField(
            model_name="receiver",
            name="wants_payments",
            field=models.BooleanField(db_default=False, default=False, verbose_name="payments and closed shifts"),
        ),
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
                    ("payment.created", "payment.created"),
                    ("shift.closed", "shift.closed"),
                    ("area.full", "area.full"),
                    ("area.available", "area.available"),
                    ("test", "test"),
                ],
                max_length=20,
                verbose_name="event",
            ),
        ),
    ]
