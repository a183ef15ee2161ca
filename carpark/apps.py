from django.apps import AppConfig
from django.utils.translation import gettext_lazy as _


class CarParkConfig(AppConfig):
    name = "carpark"
    verbose_name = _("Car park")

    def ready(self) -> None:
        from carpark.billing import charges, rules  # noqa: F401  # they register with `recognition`
