from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("annotation", "0006_classifier_finding")]

    operations = [migrations.RenameModel(old_name="Failure", new_name="HeldOutFailure")]
