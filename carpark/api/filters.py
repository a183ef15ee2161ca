from typing import Any

from django.db.models import QuerySet
from django_filters import CharFilter

from recognition.accounts import audit
from recognition.plate_text import compute_plate_key, parse_plate_text


class PlateFilter(CharFilter):  # type: ignore[misc]
    """Matches a whole plate, and audits the search."""

    def filter(self, rows: QuerySet[Any], value: str) -> QuerySet[Any]:
        if not value:
            return rows
        text = parse_plate_text(value)
        audit.record_action(self.parent.request.user, audit.Action.SEARCH, f"Car park: {text}")
        return rows.filter(**{self.field_name: compute_plate_key(text)})
