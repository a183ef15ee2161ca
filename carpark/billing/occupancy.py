"""Counts the vehicles in each area, and publishes when one becomes full or available."""

from dataclasses import dataclass

from django.db.models import Count, F

from carpark.models import Area
from carpark.models.tariff import DEFAULT_VEHICLE_TYPE
from recognition.entries import visits
from recognition.webhooks import events
from recognition.webhooks.models import Event


@dataclass(frozen=True)
class Occupancy:
    area: Area
    occupied: int

    @property
    def free(self) -> int:
        return max(self.area.capacity - self.occupied, 0)

    def to_json(self) -> dict[str, object]:
        area = {name: getattr(self.area, name) for name in ("id", "name", "vehicle_type", "capacity")}
        return area | {"occupied": self.occupied, "free": self.free}


def is_in_area(area: Area, camera_id: int, vehicle_type: str | None) -> bool:
    camera_ids = {camera.pk for camera in area.cameras.all()}
    has_type = area.vehicle_type in {"", vehicle_type or DEFAULT_VEHICLE_TYPE}
    return has_type and (not camera_ids or camera_id in camera_ids)


def list_occupancies() -> list[Occupancy]:
    if not (areas := list(Area.objects.prefetch_related("cameras"))):
        return []
    # Grouping by the bare column would make SQLite scan every entry through the camera index.
    open_visits = visits.get_open_visits().annotate(gate_id=F("camera") + 0)
    counts = list(open_visits.values_list("gate_id", "vehicle_type").annotate(Count("id")))
    return [
        Occupancy(area, sum(count for camera_id, kind, count in counts if is_in_area(area, camera_id, kind)))
        for area in areas
    ]


def publish_changes() -> None:
    """Requires the entries lock."""
    for occupancy in list_occupancies():
        if (is_full := not occupancy.free) != occupancy.area.is_full:
            Area.objects.filter(pk=occupancy.area.pk).update(is_full=is_full)
            event = Event.AREA_FULL if is_full else Event.AREA_AVAILABLE
            events.publish_event(event, f"area {occupancy.area.pk}", {"area": occupancy.to_json()})
