"""Display names of vehicle types and colours, keyed by their stored values."""

from django.utils.translation import gettext_lazy as _

from recognition.engine.attributes import Colour, VehicleType

VEHICLE_TYPE_LABELS = {
    VehicleType.CAR.value: _("Car"),
    VehicleType.TWO_WHEELER.value: _("Two-wheeler"),
    VehicleType.THREE_WHEELER.value: _("Three-wheeler"),
    VehicleType.BUS.value: _("Bus"),
    VehicleType.TRUCK.value: _("Truck"),
}
COLOUR_LABELS = {
    Colour.BLACK.value: _("Black"),
    Colour.WHITE.value: _("White"),
    Colour.GREY.value: _("Grey or silver"),
    Colour.RED.value: _("Red"),
    Colour.ORANGE.value: _("Orange"),
    Colour.YELLOW.value: _("Yellow"),
    Colour.GREEN.value: _("Green"),
    Colour.BLUE.value: _("Blue"),
    Colour.BROWN.value: _("Brown"),
}
