"""Statistics for the dashboard."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise

from django.db.models import Count, Q
from django.utils import timezone
from django.utils.formats import date_format
from django.utils.translation import gettext as _

from recognition.entries.search import get_day_start
from recognition.evaluation.proportions import Accuracy
from recognition.models import Camera, Entry, Reading
from recognition.plate_text import compute_plate_key

CHART_DAYS = 7
MAX_BARS = 6
MAX_SPOT_CHECK_SAMPLES = 1000


@dataclass(frozen=True)
class ChartBar:
    label: str
    count: int
    percent: int  # of the largest count


def compute_accuracy() -> Accuracy:
    """Estimates the accuracy of automatically accepted reads from the latest reviewed spot checks."""
    checks = Reading.objects.filter(is_spot_check=True).exclude(verdict=None).order_by("-id")
    texts = checks.values_list("model_text", "verdict__text")[:MAX_SPOT_CHECK_SAMPLES]
    return Accuracy(sum(compute_plate_key(read) == compute_plate_key(expected) for read, expected in texts), len(texts))


def count_passages_today() -> dict[str, int]:
    """Returns today's number of passages for each direction."""
    today = timezone.localdate()
    entries = Entry.objects.filter_passages().filter(
        at__gte=get_day_start(today), at__lt=get_day_start(today + timedelta(days=1))
    )
    return entries.aggregate(**{value: Count("pk", filter=Q(direction=value)) for value in Camera.Direction.values})


def _build_bars(counts: list[tuple[str, int]]) -> list[ChartBar]:
    max_count = max((count for _label, count in counts), default=0) or 1
    return [ChartBar(label, count, round(100 * count / max_count)) for label, count in counts]


def _build_time_histogram(edges: list[datetime], label_format: str) -> list[ChartBar]:
    """Counts entries between consecutive `edges`. `label_format` is a Django date format."""
    buckets = {
        str(index): Count("pk", filter=Q(at__gte=start, at__lt=end))
        for index, (start, end) in enumerate(pairwise(edges))
    }
    counts = Entry.objects.filter_passages().filter(at__gte=edges[0], at__lt=edges[-1]).aggregate(**buckets)
    return _build_bars(
        [(date_format(edge, label_format), count) for edge, count in zip(edges, counts.values(), strict=False)]
    )


def _build_distribution(counts: Counter[str]) -> list[ChartBar]:
    """Returns bars for the MAX_BARS largest categories, and one for the remainder."""
    largest = [(name, count) for name, count in counts.most_common() if name][:MAX_BARS]
    other_count = counts.total() - sum(count for _name, count in largest)
    return _build_bars(largest + [(_("Other or unknown"), other_count)] * bool(other_count))


def build_charts() -> dict[str, list[ChartBar]]:
    today = timezone.localdate()
    days = [get_day_start(today + timedelta(days=offset)) for offset in range(1 - CHART_DAYS, 2)]
    ownerships: Counter[str] = Counter()
    regions: Counter[str] = Counter()
    week = Entry.objects.filter_passages().filter(at__gte=days[0], at__lt=days[-1])
    for ownership, region, count in week.values_list("ownership", "region").annotate(Count("pk")):
        ownerships[ownership] += count
        regions[region] += count
    return {
        "hours": _build_time_histogram([get_day_start(today) + timedelta(hours=hour) for hour in range(25)], "H"),
        "days": _build_time_histogram(days, "D j"),
        "ownerships": _build_distribution(ownerships),
        "regions": _build_distribution(regions),
    }
