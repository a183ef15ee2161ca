from django.urls import path

from carpark.views import desk, passes, receipts, shifts, sign

urlpatterns = [
    path("", desk.show_desk, name="desk"),
    path("bills/<int:pk>/", desk.show_bill, name="bill"),
    path("balances/", desk.list_balances, name="balances"),
    path("qr.png", desk.serve_transfer_qr, name="transfer-qr"),
    path("receipts/<int:pk>/", receipts.show_receipt, name="receipt"),
    path("passes/", passes.list_passes, name="passes"),
    path("shifts/", shifts.list_shifts, name="shifts"),
    path("shifts/<int:pk>/", shifts.show_shift, name="shift"),
    path("sign/<str:token>/", sign.show_sign, name="sign"),
]
