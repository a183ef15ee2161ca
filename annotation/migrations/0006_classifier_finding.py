from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("annotation", "0005_failures_and_paired_findings"),
    ]

    operations = [
        migrations.AlterField(
            model_name="trainingrun",
            name="finding",
            field=models.CharField(
                blank=True,
                choices=[
                    ("better", "It is better than the live model on this site's held-out data."),
                    ("first", "It is the first model of its kind."),
                    (
                        "not_better",
                        "It is no better than the live model on this site's held-out data. Verify more photos, or train for longer.",
                    ),
                    ("unproven", "It may be better, but so small a gain on this site's held-out data could be chance."),
                    ("accepts_more_wrong", "It accepts more wrong reads than the live model."),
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
                    ("lost_reads", "Plates that are read with the live model's boxes are misread with its boxes."),
                    ("lost_attributes", "It changes types or colours that the live model is sure of."),
                ],
                max_length=20,
            ),
        ),
    ]
