"""The "spaces free" page, which needs only its token."""

from django.contrib.auth.decorators import login_not_required
from django.http import Http404, HttpResponse
from django.shortcuts import render
from django.utils.crypto import constant_time_compare
from django.views.decorators.cache import never_cache

from carpark.billing import occupancy
from carpark.models import CarParkSettings
from carpark.models.configuration import is_car_park_enabled
from recognition.accounts.middleware import HtmxRequest


@login_not_required
@never_cache
def show_sign(request: HtmxRequest, token: str) -> HttpResponse:
    if not (is_car_park_enabled() and constant_time_compare(token, CarParkSettings.get_current().sign_token)):
        raise Http404
    return render(request, "carpark/sign.html", {"occupancies": occupancy.list_occupancies()})
