"""Entries and matches as JSON, the same in the API and in webhooks."""

from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from recognition.models import Entry, Match


class MatchSerializer(serializers.ModelSerializer[Match]):
    list = serializers.CharField(source="plate_list.name")
    kind = serializers.CharField(source="plate_list.kind")

    class Meta:
        model = Match
        fields = ["id", "list", "kind", "listed_text", "note", "is_near", "acknowledged_at"]


class DecisionSerializer(serializers.Serializer[Any]):
    outcome = serializers.CharField(help_text="`allow`, `deny` or `ask`.")
    reason = serializers.CharField()


class EntrySerializer(serializers.ModelSerializer[Entry]):
    plate = serializers.CharField(source="text")
    display = serializers.CharField(source="__str__")
    camera = serializers.CharField(source="camera.name")
    confidence = serializers.FloatField(source="best.confidence", allow_null=True)
    photo = serializers.IntegerField(source="best.photo_id", allow_null=True)
    reading = serializers.IntegerField(source="best_id", allow_null=True)
    stay_seconds = serializers.SerializerMethodField()
    decision = serializers.SerializerMethodField()
    matches = MatchSerializer(source="current_matches", many=True)

    class Meta:
        model = Entry
        fields = [
            "id", "plate", "display", "at", "last_seen_at", "camera", "direction", "state", "confidence", "ownership",
            "region", "inside", "stay_seconds", "note", "photo", "reading", "matches", "is_foreground", "live_until",
            "decision", "vehicle_type", "vehicle_colour", "has_type_mismatch",
        ]  # fmt: skip

    @extend_schema_field(DecisionSerializer(allow_null=True))
    def get_decision(self, entry: Entry) -> dict[str, str] | None:
        return {"outcome": entry.decision, "reason": entry.reason} if entry.decision else None

    def get_stay_seconds(self, entry: Entry) -> int | None:
        return None if entry.stay_duration is None else int(entry.stay_duration.total_seconds())
