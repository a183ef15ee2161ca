from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("recognition", "0006_car_park"),
    ]

    operations = [
        migrations.AddField(model_name="reading", name="earlier_reads", field=models.JSONField(null=True)),
    ]
