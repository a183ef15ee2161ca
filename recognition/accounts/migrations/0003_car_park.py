from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("anpr_site", "0002_initial"),
    ]

    operations = [
        migrations.AlterField(
            model_name="apikey",
            name="role",
            field=models.CharField(
                choices=[
                    ("viewer", "Viewer"),
                    ("guard", "Guard"),
                    ("cashier", "Cashier"),
                    ("reviewer", "Reviewer"),
                    ("annotator", "Annotator"),
                    ("administrator", "Administrator"),
                ],
                default="guard",
                max_length=20,
                verbose_name="role",
            ),
        ),
        migrations.AlterField(
            model_name="auditrecord",
            name="action",
            field=models.CharField(
                choices=[
                    ("search", "Search"),
                    ("export", "Export"),
                    ("correction", "Correction"),
                    ("list", "List change"),
                    ("register", "Register change"),
                    ("model", "Model change"),
                    ("deletion", "Deletion"),
                    ("car_park", "Car park"),
                ],
                max_length=10,
                verbose_name="action",
            ),
        ),
        migrations.AlterField(
            model_name="user",
            name="role",
            field=models.CharField(
                choices=[
                    ("viewer", "Viewer"),
                    ("guard", "Guard"),
                    ("cashier", "Cashier"),
                    ("reviewer", "Reviewer"),
                    ("annotator", "Annotator"),
                    ("administrator", "Administrator"),
                ],
                default="viewer",
                max_length=20,
                verbose_name="role",
            ),
        ),
    ]
