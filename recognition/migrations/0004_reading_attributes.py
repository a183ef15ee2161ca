from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("recognition", "0003_photo_and_reading_rotation"),
    ]

    operations = [
        migrations.AddField(
            model_name="reading",
            name="background_colour",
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
                db_default="",
                default="",
                max_length=6,
            ),
        ),
        migrations.AddField(
            model_name="reading",
            name="text_colour",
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
                db_default="",
                default="",
                max_length=6,
            ),
        ),
        migrations.AddField(
            model_name="reading",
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
                db_default="",
                default="",
                max_length=6,
            ),
        ),
        migrations.AddField(
            model_name="reading",
            name="vehicle_colour_confidence",
            field=models.FloatField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name="reading",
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
                db_default="",
                default="",
                max_length=13,
            ),
        ),
        migrations.AddField(
            model_name="reading",
            name="vehicle_type_confidence",
            field=models.FloatField(db_default=0, default=0),
        ),
    ]
