from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("recognition", "0005_sightings_and_decisions"),
    ]

    operations = [
        migrations.AddField(
            model_name="sitesettings",
            name="car_park_since",
            field=models.DateTimeField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="sitesettings",
            name="has_car_park",
            field=models.BooleanField(
                db_default=False,
                default=False,
                help_text="Adds tariffs and the exit desk. Any vehicle that has a tariff is then allowed in.",
                verbose_name="paid car park",
            ),
        ),
    ]
