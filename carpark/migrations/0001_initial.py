from decimal import Decimal

import django.core.validators
import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import carpark.models.configuration


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("recognition", "0006_car_park"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="CarParkSettings",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(blank=True, max_length=100, verbose_name="name on receipts")),
                (
                    "currency",
                    models.CharField(
                        default="BTN",
                        help_text="It cannot change after the first payment.",
                        max_length=3,
                        validators=[
                            django.core.validators.RegexValidator(
                                "^[A-Z]{3}\\Z", "Give three capital letters, such as BTN."
                            )
                        ],
                        verbose_name="currency",
                    ),
                ),
                (
                    "grace_minutes",
                    models.PositiveSmallIntegerField(
                        default=15,
                        validators=[django.core.validators.MaxValueValidator(1440)],
                        verbose_name="minutes to leave after paying",
                    ),
                ),
                ("qr_image", models.BinaryField(default=b"")),
                (
                    "sign_token",
                    models.CharField(
                        default=carpark.models.configuration.generate_sign_token, editable=False, max_length=32
                    ),
                ),
            ],
            options={
                "verbose_name": "car park settings",
                "verbose_name_plural": "car park settings",
            },
        ),
        migrations.CreateModel(
            name="Tariff",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=100, verbose_name="name")),
                (
                    "vehicle_type",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("car", "Car"),
                            ("two_wheeler", "Two-wheeler"),
                            ("three_wheeler", "Three-wheeler"),
                            ("bus", "Bus"),
                            ("truck", "Truck"),
                        ],
                        help_text="Leave it empty for every type that has no tariff of its own.",
                        max_length=13,
                        verbose_name="vehicle type",
                    ),
                ),
                ("valid_from", models.DateField(blank=True, null=True, verbose_name="valid from")),
                (
                    "valid_until",
                    models.DateField(
                        blank=True,
                        help_text="A stay has the tariff of the day on which it began.",
                        null=True,
                        verbose_name="valid until",
                    ),
                ),
                (
                    "free_minutes",
                    models.PositiveIntegerField(
                        default=0,
                        help_text="A longer stay pays from entry.",
                        validators=[django.core.validators.MaxValueValidator(44640)],
                        verbose_name="free minutes",
                    ),
                ),
                (
                    "period_minutes",
                    models.PositiveIntegerField(
                        default=30,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(44640),
                        ],
                        verbose_name="minutes in a period",
                    ),
                ),
                (
                    "period_price",
                    models.DecimalField(
                        decimal_places=2,
                        max_digits=9,
                        validators=[django.core.validators.MinValueValidator(Decimal("0.00"))],
                        verbose_name="price of each started period",
                    ),
                ),
                (
                    "daily_cap",
                    models.DecimalField(
                        blank=True,
                        decimal_places=2,
                        help_text="For each 24 hours from entry.",
                        max_digits=9,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(Decimal("0.01"))],
                        verbose_name="daily cap",
                    ),
                ),
                ("night_start", models.TimeField(blank=True, null=True, verbose_name="night starts")),
                ("night_end", models.TimeField(blank=True, null=True, verbose_name="night ends")),
                (
                    "night_price",
                    models.DecimalField(
                        blank=True,
                        decimal_places=2,
                        max_digits=9,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(Decimal("0.00"))],
                        verbose_name="price of a period at night",
                    ),
                ),
                ("holidays", models.JSONField(blank=True, default=list, verbose_name="holidays")),
                (
                    "holiday_price",
                    models.DecimalField(
                        blank=True,
                        decimal_places=2,
                        max_digits=9,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(Decimal("0.00"))],
                        verbose_name="price of a period on a holiday",
                    ),
                ),
                (
                    "toll",
                    models.DecimalField(
                        blank=True,
                        decimal_places=2,
                        help_text="Each passage, in any direction, pays this, and stays cost nothing.",
                        max_digits=9,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(Decimal("0.01"))],
                        verbose_name="toll",
                    ),
                ),
                (
                    "lost_entry_fee",
                    models.DecimalField(
                        blank=True,
                        decimal_places=2,
                        help_text="For an exit with no arrival. If empty, the daily cap, or else one period.",
                        max_digits=9,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(Decimal("0.00"))],
                        verbose_name="lost-entry fee",
                    ),
                ),
                (
                    "pass_price",
                    models.DecimalField(
                        blank=True,
                        decimal_places=2,
                        max_digits=9,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(Decimal("0.01"))],
                        verbose_name="price of a monthly pass",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Area",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=100, unique=True, verbose_name="name")),
                (
                    "capacity",
                    models.PositiveIntegerField(
                        validators=[django.core.validators.MaxValueValidator(1000000)], verbose_name="spaces"
                    ),
                ),
                (
                    "vehicle_type",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("car", "Car"),
                            ("two_wheeler", "Two-wheeler"),
                            ("three_wheeler", "Three-wheeler"),
                            ("bus", "Bus"),
                            ("truck", "Truck"),
                        ],
                        help_text="Leave it empty for all. A vehicle of unknown type counts as a car.",
                        max_length=13,
                        verbose_name="vehicle type",
                    ),
                ),
                ("is_full", models.BooleanField(default=False, editable=False)),
                (
                    "cameras",
                    models.ManyToManyField(
                        blank=True,
                        help_text="With none ticked, all count.",
                        related_name="+",
                        to="recognition.camera",
                        verbose_name="entrances",
                    ),
                ),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Shift",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("opened_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("opening_float", models.DecimalField(decimal_places=2, max_digits=14)),
                ("closed_at", models.DateTimeField(null=True)),
                ("counted_cash", models.DecimalField(decimal_places=2, max_digits=14, null=True)),
                (
                    "cashier",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Payment",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.PositiveBigIntegerField(unique=True)),
                ("request_id", models.UUIDField(null=True, unique=True)),
                ("at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("stay", "Parking"),
                            ("lost_entry", "Lost entry"),
                            ("toll", "Toll"),
                            ("pass", "Monthly pass"),
                        ],
                        max_length=10,
                    ),
                ),
                (
                    "method",
                    models.CharField(
                        choices=[("cash", "Cash"), ("transfer", "Bank transfer"), ("waiver", "Waived")], max_length=8
                    ),
                ),
                ("amount", models.DecimalField(decimal_places=2, max_digits=14)),
                ("reference", models.CharField(blank=True, max_length=100)),
                ("reason", models.CharField(blank=True, max_length=200)),
                ("text", models.CharField(blank=True, max_length=16)),
                ("key", models.CharField(blank=True, db_index=True, max_length=16)),
                ("terms", models.JSONField()),
                ("entered_at", models.DateTimeField(null=True)),
                ("billed_until", models.DateTimeField(null=True)),
                ("grace_until", models.DateTimeField(null=True)),
                ("valid_from", models.DateField(null=True)),
                ("valid_until", models.DateField(null=True)),
                (
                    "arrival",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="recognition.sighting",
                    ),
                ),
                (
                    "departure",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="recognition.sighting",
                    ),
                ),
                (
                    "reverses",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="reversal",
                        to="carpark.payment",
                    ),
                ),
                (
                    "shift",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="payments", to="carpark.shift"
                    ),
                ),
                (
                    "tariff",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="carpark.tariff"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Charge",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("stay", "Parking"),
                            ("lost_entry", "Lost entry"),
                            ("toll", "Toll"),
                            ("pass", "Monthly pass"),
                        ],
                        max_length=10,
                    ),
                ),
                ("terms", models.JSONField()),
                ("amount", models.DecimalField(decimal_places=2, max_digits=14)),
                ("settled", models.DecimalField(decimal_places=2, max_digits=14)),
                (
                    "entry",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="charge", to="recognition.entry"
                    ),
                ),
                (
                    "tariff",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="carpark.tariff"
                    ),
                ),
            ],
        ),
        migrations.AddConstraint(
            model_name="shift",
            constraint=models.UniqueConstraint(
                models.F("cashier"), condition=models.Q(("closed_at", None)), name="one_open_shift"
            ),
        ),
        migrations.AddIndex(
            model_name="payment",
            index=models.Index(condition=models.Q(("kind", "pass")), fields=["valid_until"], name="payments_passes"),
        ),
        migrations.AddIndex(
            model_name="charge",
            index=models.Index(
                condition=models.Q(("amount__gt", models.F("settled"))), fields=["id"], name="charges_unpaid"
            ),
        ),
        migrations.AddIndex(
            model_name="charge",
            index=models.Index(
                condition=models.Q(("amount__lt", models.F("settled"))), fields=["id"], name="charges_overpaid"
            ),
        ),
    ]
