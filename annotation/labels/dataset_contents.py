"""Dataset statistics and membership."""

from django.db.models import Count, Q, QuerySet

from annotation.formats.records import PLATE, TEST, TRAIN, VEHICLE
from annotation.labels.work_queue import IS_DUPLICATE
from annotation.models import Annotation, Dataset, Label, State, get_training_photos


def get_datasets_with_totals() -> QuerySet[Dataset]:
    verified = Count("photos", filter=Q(photos__annotation__state=State.VERIFIED))
    return Dataset.objects.annotate(total=Count("photos"), verified=verified).order_by("name")


def count_contents(dataset: Dataset | None) -> dict[str, int]:
    annotations = Annotation.objects.filter_by_dataset(dataset)
    verified = Q(state=State.VERIFIED)
    counts = annotations.aggregate(
        verified=Count("pk", filter=verified),
        set_aside=Count("pk", filter=Q(state=State.SET_ASIDE)),
        train=Count("pk", filter=verified & Q(side=TRAIN)),
        test=Count("pk", filter=verified & Q(side=TEST)),
    ) | Label.objects.filter(annotation__in=annotations.filter_verified()).aggregate(
        plates=Count("pk", filter=Q(kind=PLATE)),
        texts=Count("pk", filter=~Q(text="")),
        vehicles=Count("pk", filter=Q(kind=VEHICLE)),
    )
    photos = get_training_photos(dataset).count()
    duplicates = get_training_photos(dataset).filter(IS_DUPLICATE).count()
    waiting = photos - counts["verified"] - counts["set_aside"] - duplicates
    return counts | {"photos": photos, "duplicates": duplicates, "waiting": waiting}


def add_unassigned_photos(dataset: Dataset) -> None:
    """Adds the training photos that belong to no dataset."""
    dataset.photos.add(*get_training_photos().filter(datasets=None).values_list("pk", flat=True))
