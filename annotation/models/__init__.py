from annotation.models.failure import HeldOutFailure
from annotation.models.labels import (
    CLASS_LABELS,
    Annotation,
    AppliedOperation,
    Dataset,
    Label,
    LabelCheck,
    Origin,
    State,
    Version,
    get_training_photos,
)
from annotation.models.queue import Lease, Rank, Reason
from annotation.models.run import TrainingRun
from annotation.models.transfer import Transfer, get_transfers_directory

__all__ = [
    "CLASS_LABELS", "Annotation", "AppliedOperation", "Dataset", "HeldOutFailure", "Label", "LabelCheck", "Lease",
    "Origin", "Rank", "Reason", "State", "TrainingRun", "Transfer", "Version", "get_training_photos",
    "get_transfers_directory",
]  # fmt: skip
