from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("annotation", "0002_box_ids_and_operations"),
    ]

    operations = [
        migrations.AddField(
            model_name="transfer",
            name="new_dataset_name",
            field=models.CharField(blank=True, max_length=100),
        ),
    ]
