from recognition.models.camera import Camera
from recognition.models.entry import Entry, SeenPlate
from recognition.models.feed import Feed, TakenFile
from recognition.models.job import Job, Worker
from recognition.models.lists import ListedPlate, Match, PlateList
from recognition.models.photo import Photo
from recognition.models.reading import Reading, Verdict
from recognition.models.register import PendingImport, Registration
from recognition.models.sighting import Observation, Sighting
from recognition.models.site import SiteSettings
from recognition.models.version import ModelVersion
from recognition.models.video import Video

__all__ = [
    "Camera", "Entry", "Feed", "Job", "ListedPlate", "Match", "ModelVersion", "Observation", "PendingImport", "Photo",
    "PlateList", "Reading", "Registration", "SeenPlate", "Sighting", "SiteSettings", "TakenFile", "Verdict", "Video",
    "Worker",
]  # fmt: skip
