import django.core.validators
import django.db.models.deletion
import django.db.models.functions.datetime
import django.db.models.functions.text
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import recognition.models.site


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Camera",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=100, verbose_name="name")),
                (
                    "direction",
                    models.CharField(
                        choices=[("in", "In"), ("out", "Out"), ("either", "Either")],
                        default="either",
                        max_length=6,
                        verbose_name="direction",
                    ),
                ),
                (
                    "is_close_up",
                    models.BooleanField(
                        default=False,
                        help_text="It sees the plate and little else, so a plate with no vehicle around it makes an entry.",
                        verbose_name="close-up",
                    ),
                ),
                ("outlines", models.JSONField(blank=True, default=dict)),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Entry",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "direction",
                    models.CharField(choices=[("in", "In"), ("out", "Out"), ("either", "Either")], max_length=6),
                ),
                ("at", models.DateTimeField()),
                ("last_seen_at", models.DateTimeField()),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("unconfirmed", "Unconfirmed"),
                            ("accepted", "Accepted"),
                            ("confirmed", "Confirmed"),
                            ("unreadable", "Unreadable"),
                            ("dismissed", "Dismissed"),
                        ],
                        default="unconfirmed",
                        max_length=11,
                    ),
                ),
                ("text", models.CharField(blank=True, max_length=16)),
                ("key", models.CharField(blank=True, max_length=16)),
                ("ownership", models.CharField(blank=True, max_length=40)),
                ("region", models.CharField(blank=True, max_length=60)),
                ("typed_text", models.CharField(blank=True, max_length=16)),
                ("note", models.CharField(blank=True, max_length=200)),
                ("paired_at", models.DateTimeField(null=True)),
                ("inside", models.BooleanField(default=False)),
                ("closed_at", models.DateTimeField(null=True)),
            ],
            options={
                "verbose_name_plural": "entries",
            },
        ),
        migrations.CreateModel(
            name="Job",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.CharField(default="read", max_length=20)),
                ("queue", models.CharField(default="recognition", max_length=20)),
                (
                    "state",
                    models.CharField(
                        choices=[("queued", "Waiting"), ("running", "Running"), ("done", "Done"), ("failed", "Failed")],
                        default="queued",
                        max_length=7,
                    ),
                ),
                ("options", models.JSONField(default=dict)),
                ("attempts", models.PositiveSmallIntegerField(default=0)),
                ("worker", models.CharField(blank=True, max_length=300)),
                ("created_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                ("touched_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                ("error", models.TextField(blank=True)),
                ("steps_done", models.PositiveIntegerField(default=0)),
                ("steps", models.PositiveIntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="ListedPlate",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("text", models.CharField(max_length=16)),
                ("key", models.CharField(db_index=True, max_length=16)),
                ("shape", models.CharField(db_index=True, max_length=16)),
                ("note", models.CharField(blank=True, max_length=200)),
            ],
        ),
        migrations.CreateModel(
            name="Match",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("listed_text", models.CharField(max_length=16)),
                ("note", models.CharField(blank=True, max_length=200)),
                ("is_near", models.BooleanField()),
                ("is_withdrawn", models.BooleanField(default=False)),
                ("acknowledged_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="ModelVersion",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=40, unique=True)),
                ("kind", models.CharField(max_length=20)),
                ("parent", models.CharField(blank=True, max_length=40)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("is_active", models.BooleanField(default=False)),
                ("went_live_at", models.DateTimeField(null=True)),
            ],
            options={
                "verbose_name": "model",
                "verbose_name_plural": "models and retraining",
                "ordering": ["-id"],
            },
        ),
        migrations.CreateModel(
            name="PendingImport",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=255)),
                ("content", models.BinaryField()),
            ],
        ),
        migrations.CreateModel(
            name="Photo",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("file", models.FileField(max_length=200, upload_to="")),
                ("name", models.CharField(max_length=255)),
                ("sha256", models.CharField(max_length=64)),
                (
                    "purpose",
                    models.CharField(
                        choices=[("gate", "Gate"), ("training", "Training")], default="gate", max_length=8
                    ),
                ),
                ("received_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("captured_at", models.DateTimeField()),
                (
                    "time_source",
                    models.CharField(
                        choices=[
                            ("given", "given with the upload"),
                            ("exif", "from the camera's clock"),
                            ("receipt", "time of receipt"),
                            ("file", "when its file was written"),
                            ("video", "from its place in the video"),
                        ],
                        max_length=7,
                    ),
                ),
                ("rejected_time", models.DateTimeField(null=True)),
                (
                    "status",
                    models.CharField(
                        choices=[("queued", "Waiting"), ("done", "Read"), ("failed", "Failed")],
                        default="queued",
                        max_length=6,
                    ),
                ),
                ("error", models.TextField(blank=True)),
                ("width", models.PositiveIntegerField(null=True)),
                ("height", models.PositiveIntegerField(null=True)),
                ("votes", models.PositiveIntegerField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="PlateList",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=100, unique=True, verbose_name="name")),
                (
                    "kind",
                    models.CharField(
                        choices=[("allow", "Allow"), ("watch", "Watch")],
                        default="watch",
                        max_length=5,
                        verbose_name="kind",
                    ),
                ),
                (
                    "group",
                    models.CharField(
                        blank=True,
                        help_text="Optional. The register's vehicles in this group are on the list too, within their valid dates.",
                        max_length=200,
                        verbose_name="register group",
                    ),
                ),
                ("is_active", models.BooleanField(default=True, verbose_name="in use")),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Reading",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField()),
                ("box", models.JSONField(null=True)),
                ("box_confidence", models.FloatField(default=0)),
                ("vehicle_box", models.JSONField(null=True)),
                ("vehicle_confidence", models.FloatField(null=True)),
                (
                    "part",
                    models.CharField(
                        choices=[
                            ("main", "Main"),
                            ("background", "Background"),
                            ("extra", "Extra"),
                            ("loose", "Loose"),
                        ],
                        default="main",
                        max_length=10,
                    ),
                ),
                ("look", models.BinaryField(default=b"")),
                ("raw_text", models.CharField(blank=True, max_length=16)),
                ("model_text", models.CharField(blank=True, max_length=16)),
                ("confidence", models.FloatField(default=0)),
                ("candidates", models.JSONField(default=list)),
                (
                    "doubt",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("no_plate", "No plate found on this vehicle"),
                            ("unreadable", "The plate could not be read"),
                            ("no_vehicle", "No vehicle around this plate"),
                            ("cut_off", "The plate runs off the photo"),
                            ("unsure", "The read is doubtful"),
                            ("second_plate", "A second plate on one vehicle"),
                        ],
                        max_length=12,
                    ),
                ),
                ("model_version", models.CharField(max_length=100)),
                ("is_spot_check", models.BooleanField(default=False)),
                ("urgency", models.PositiveSmallIntegerField(default=0)),
                ("held_at", models.DateTimeField(null=True)),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Registration",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("text", models.CharField(max_length=30, verbose_name="plate")),
                ("owner", models.CharField(blank=True, max_length=200, verbose_name="owner")),
                ("category", models.CharField(blank=True, max_length=200, verbose_name="category")),
                ("group", models.CharField(blank=True, max_length=200, verbose_name="group")),
                ("valid_from", models.DateField(blank=True, null=True, verbose_name="valid from")),
                ("valid_until", models.DateField(blank=True, null=True, verbose_name="valid until")),
                ("key", models.CharField(editable=False, max_length=16)),
                ("shape", models.CharField(db_index=True, editable=False, max_length=16)),
                ("category_key", models.TextField(editable=False)),
                ("group_key", models.TextField(db_index=True, editable=False)),
            ],
            options={
                "ordering": ["key", "category_key"],
            },
        ),
        migrations.CreateModel(
            name="SeenPlate",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.CharField(max_length=16, unique=True)),
                ("shape", models.CharField(max_length=16)),
            ],
        ),
        migrations.CreateModel(
            name="SiteSettings",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "capacity",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="How many vehicles fit inside. Leave it empty for no limit.",
                        null=True,
                        verbose_name="capacity",
                    ),
                ),
                (
                    "spot_check_percent",
                    models.FloatField(
                        default=2,
                        help_text="The share of accepted reads that is reviewed anyway, to measure the site's accuracy.",
                        validators=[
                            django.core.validators.MinValueValidator(0),
                            django.core.validators.MaxValueValidator(100),
                        ],
                        verbose_name="spot checks, in percent",
                    ),
                ),
                (
                    "detector",
                    models.CharField(
                        choices=recognition.models.site.detectors,
                        default="neural",
                        max_length=20,
                        verbose_name="find plates with",
                    ),
                ),
                (
                    "reader",
                    models.CharField(
                        choices=recognition.models.site.readers,
                        default="neural",
                        max_length=20,
                        verbose_name="read plates with",
                    ),
                ),
                (
                    "approve_models",
                    models.BooleanField(
                        default=False,
                        help_text="A better model waits until you put it live.",
                        verbose_name="approve new models",
                    ),
                ),
                (
                    "training_minutes",
                    models.PositiveIntegerField(
                        default=15,
                        help_text="The time budget of scheduled runs, and the one offered for others.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(1440),
                        ],
                        verbose_name="minutes of training",
                    ),
                ),
                (
                    "retrain_hour",
                    models.PositiveSmallIntegerField(
                        blank=True,
                        choices=[
                            (0, "00:00"),
                            (1, "01:00"),
                            (2, "02:00"),
                            (3, "03:00"),
                            (4, "04:00"),
                            (5, "05:00"),
                            (6, "06:00"),
                            (7, "07:00"),
                            (8, "08:00"),
                            (9, "09:00"),
                            (10, "10:00"),
                            (11, "11:00"),
                            (12, "12:00"),
                            (13, "13:00"),
                            (14, "14:00"),
                            (15, "15:00"),
                            (16, "16:00"),
                            (17, "17:00"),
                            (18, "18:00"),
                            (19, "19:00"),
                            (20, "20:00"),
                            (21, "21:00"),
                            (22, "22:00"),
                            (23, "23:00"),
                        ],
                        help_text="Leave it empty to retrain only when asked.",
                        null=True,
                        verbose_name="retrain daily at",
                    ),
                ),
                (
                    "retrain_after",
                    models.PositiveIntegerField(
                        default=200,
                        help_text="Verified photos for the detector, or plates for the reader, since its last run.",
                        validators=[django.core.validators.MinValueValidator(1)],
                        verbose_name="new examples for a scheduled run",
                    ),
                ),
            ],
            options={
                "verbose_name": "site settings",
                "verbose_name_plural": "site settings",
            },
        ),
        migrations.CreateModel(
            name="TakenFile",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("mark", models.CharField(max_length=32)),
            ],
        ),
        migrations.CreateModel(
            name="Verdict",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("box", models.JSONField()),
                ("is_plate_box", models.BooleanField()),
                (
                    "outcome",
                    models.CharField(
                        choices=[("plate", "Plate"), ("unreadable", "Unreadable"), ("not_a_plate", "Not a plate")],
                        max_length=11,
                    ),
                ),
                ("text", models.CharField(blank=True, max_length=16)),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                ("is_current", models.BooleanField(default=True)),
            ],
        ),
        migrations.CreateModel(
            name="Video",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=255)),
                ("size", models.PositiveBigIntegerField()),
                ("received_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("started_at", models.DateTimeField(null=True)),
                ("sha256", models.CharField(blank=True, max_length=64)),
            ],
        ),
        migrations.CreateModel(
            name="Worker",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=300, unique=True, verbose_name="name")),
                ("device", models.CharField(max_length=10, verbose_name="reads on")),
                ("trains", models.BooleanField(default=False, verbose_name="trains networks")),
                ("seen_at", models.DateTimeField(verbose_name="last heard from")),
            ],
        ),
        migrations.CreateModel(
            name="Feed",
            fields=[
                (
                    "camera",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        serialize=False,
                        to="recognition.camera",
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("stream", "RTSP stream"),
                            ("snapshot", "HTTP snapshot address"),
                            ("folder", "Watched folder"),
                        ],
                        max_length=8,
                    ),
                ),
                ("address", models.CharField(max_length=500)),
                ("user", models.CharField(blank=True, max_length=100)),
                ("password", models.CharField(blank=True, max_length=200)),
                ("seconds", models.FloatField(default=0.5)),
                ("deletes_files", models.BooleanField(default=False)),
                ("is_on", models.BooleanField(default=True)),
                ("holder", models.CharField(blank=True, max_length=300)),
                ("taken_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                ("held_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now())),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("connecting", "Connecting"),
                            ("online", "Online"),
                            ("offline", "Offline"),
                            ("frozen", "Frozen"),
                            ("unheld", "Not followed"),
                            ("off", "Switched off"),
                        ],
                        default="connecting",
                        max_length=10,
                    ),
                ),
                ("problem", models.TextField(blank=True)),
                ("seen_at", models.DateTimeField(null=True)),
                ("rate", models.FloatField(default=0)),
                ("standing", models.JSONField(default=list)),
            ],
        ),
        migrations.AddConstraint(
            model_name="camera",
            constraint=models.UniqueConstraint(
                django.db.models.functions.text.Lower("name"),
                name="camera_name",
                violation_error_message="Another camera has this name.",
            ),
        ),
        migrations.AddField(
            model_name="entry",
            name="camera",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="entries",
                to="recognition.camera",
            ),
        ),
        migrations.AddField(
            model_name="entry",
            name="closed_by",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddField(
            model_name="entry",
            name="typed_by",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddField(
            model_name="match",
            name="acknowledged_by",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to=settings.AUTH_USER_MODEL
            ),
        ),
        migrations.AddField(
            model_name="match",
            name="entry",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="matches", to="recognition.entry"
            ),
        ),
        migrations.AddField(
            model_name="modelversion",
            name="replaced",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="recognition.modelversion"
            ),
        ),
        migrations.AddField(
            model_name="pendingimport",
            name="user",
            field=models.OneToOneField(
                on_delete=django.db.models.deletion.CASCADE, related_name="+", to=settings.AUTH_USER_MODEL
            ),
        ),
        migrations.AddField(
            model_name="photo",
            name="camera",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="photos", to="recognition.camera"
            ),
        ),
        migrations.AddField(
            model_name="job",
            name="photo",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.CASCADE, related_name="jobs", to="recognition.photo"
            ),
        ),
        migrations.AddField(
            model_name="match",
            name="plate_list",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="matches", to="recognition.platelist"
            ),
        ),
        migrations.AddField(
            model_name="listedplate",
            name="plate_list",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="plates", to="recognition.platelist"
            ),
        ),
        migrations.AddField(
            model_name="reading",
            name="entry",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="readings",
                to="recognition.entry",
            ),
        ),
        migrations.AddField(
            model_name="reading",
            name="held_by",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddField(
            model_name="reading",
            name="photo",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="readings", to="recognition.photo"
            ),
        ),
        migrations.AddField(
            model_name="entry",
            name="best",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="recognition.reading"
            ),
        ),
        migrations.AddConstraint(
            model_name="registration",
            constraint=models.UniqueConstraint(fields=("key", "category_key"), name="registered_once"),
        ),
        migrations.AddField(
            model_name="takenfile",
            name="camera",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="+", to="recognition.camera"
            ),
        ),
        migrations.AddField(
            model_name="verdict",
            name="by",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="+", to=settings.AUTH_USER_MODEL
            ),
        ),
        migrations.AddField(
            model_name="verdict",
            name="photo",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="verdicts", to="recognition.photo"
            ),
        ),
        migrations.AddField(
            model_name="verdict",
            name="replaces",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="recognition.verdict"
            ),
        ),
        migrations.AddField(
            model_name="reading",
            name="verdict",
            field=models.OneToOneField(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="reading",
                to="recognition.verdict",
            ),
        ),
        migrations.AddField(
            model_name="video",
            name="camera",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="videos", to="recognition.camera"
            ),
        ),
        migrations.AddField(
            model_name="video",
            name="job",
            field=models.OneToOneField(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="recognition.job"
            ),
        ),
        migrations.AddField(
            model_name="video",
            name="user",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to=settings.AUTH_USER_MODEL
            ),
        ),
        migrations.AddField(
            model_name="photo",
            name="video",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="photos", to="recognition.video"
            ),
        ),
        migrations.AddConstraint(
            model_name="modelversion",
            constraint=models.UniqueConstraint(
                models.F("kind"), condition=models.Q(("is_active", True)), name="one_active_version"
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(fields=["state", "touched_at"], name="recognition_state_cf721c_idx"),
        ),
        migrations.AddIndex(
            model_name="match",
            index=models.Index(condition=models.Q(("acknowledged_at", None)), fields=["id"], name="open_matches"),
        ),
        migrations.AddConstraint(
            model_name="listedplate",
            constraint=models.UniqueConstraint(fields=("plate_list", "key"), name="listed_once"),
        ),
        migrations.AddIndex(
            model_name="entry",
            index=models.Index(fields=["at", "id"], name="recognition_at_12e705_idx"),
        ),
        migrations.AddIndex(
            model_name="entry",
            index=models.Index(fields=["camera", "last_seen_at"], name="recognition_camera__d19eb4_idx"),
        ),
        migrations.AddIndex(
            model_name="entry",
            index=models.Index(fields=["key", "at", "id"], name="recognition_key_17280b_idx"),
        ),
        migrations.AddIndex(
            model_name="entry",
            index=models.Index(fields=["camera", "at", "id"], name="recognition_camera__3716fa_idx"),
        ),
        migrations.AddIndex(
            model_name="entry",
            index=models.Index(fields=["state", "at", "id"], name="recognition_state_60ffbb_idx"),
        ),
        migrations.AddIndex(
            model_name="entry",
            index=models.Index(fields=["ownership", "at", "id"], name="recognition_ownersh_08a07a_idx"),
        ),
        migrations.AddIndex(
            model_name="entry",
            index=models.Index(fields=["region", "at", "id"], name="recognition_region_b5e2f1_idx"),
        ),
        migrations.AddIndex(
            model_name="entry",
            index=models.Index(condition=models.Q(("inside", True)), fields=["at"], name="entries_inside"),
        ),
        migrations.AddIndex(
            model_name="reading",
            index=models.Index(fields=["entry", "at"], name="recognition_entry_i_41cb76_idx"),
        ),
        migrations.AddIndex(
            model_name="reading",
            index=models.Index(condition=models.Q(("urgency__gt", 0)), fields=["urgency", "id"], name="review_queue"),
        ),
        migrations.AddIndex(
            model_name="reading",
            index=models.Index(condition=models.Q(("is_spot_check", True)), fields=["id"], name="spot_checks"),
        ),
        migrations.AddIndex(
            model_name="photo",
            index=models.Index(fields=["purpose", "id"], name="recognition_purpose_b1362b_idx"),
        ),
        migrations.AddConstraint(
            model_name="photo",
            constraint=models.UniqueConstraint(fields=("sha256", "camera", "purpose"), name="photo_identity"),
        ),
    ]
