from rest_framework.routers import SimpleRouter

from carpark.api import bills, configuration, payments, shifts

router = SimpleRouter()
router.register("tariffs", configuration.TariffViewSet, "tariff")
router.register("areas", configuration.AreaViewSet, "area")
router.register("bills", bills.BillViewSet, "bill")
router.register("charges", bills.ChargeViewSet, "charge")
router.register("payments", payments.PaymentViewSet, "payment")
router.register("passes", payments.PassViewSet, "pass")
router.register("shifts", shifts.ShiftViewSet, "shift")
urlpatterns = router.urls
