from decimal import Decimal

from django import template

from carpark.billing import passes
from carpark.models import Payment, configuration

register = template.Library()
register.simple_tag(configuration.is_car_park_enabled)

CURRENCY_SYMBOLS = {"BTN": "Nu", "INR": "₹"}


@register.filter("money")
def format_money(amount: Decimal, currency: str) -> str:
    return f"{'-' if amount < 0 else ''}{CURRENCY_SYMBOLS.get(currency, currency)}\N{NO-BREAK SPACE}{abs(amount):,.2f}"


@register.simple_tag
def find_latest_pass(key: str) -> Payment | None:
    return passes.get_latest_passes().filter(key=key).first()
