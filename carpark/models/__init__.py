from carpark.models.configuration import Area, CarParkSettings
from carpark.models.ledger import Charge, Payment, Shift
from carpark.models.tariff import Tariff

__all__ = ["Area", "CarParkSettings", "Charge", "Payment", "Shift", "Tariff"]
