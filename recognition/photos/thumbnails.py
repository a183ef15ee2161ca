"""Thumbnails, previews and crops: upright JPEGs without the original's metadata.

They are a cache. A worker writes those that list pages display; the others are generated on first request.
"""

from recognition.engine.geometry import Box
from recognition.engine.image import Picture
from recognition.infrastructure.storage import CACHE_DIRECTORY, site_storage
from recognition.models import Photo, Reading

PREVIEW_NAME, THUMBNAIL_NAME = "preview", "thumbnail"
LONG_SIDE_PIXELS = {PREVIEW_NAME: 1280, THUMBNAIL_NAME: 320}
CROP_SIDE_PIXELS = 480
CROP_MARGIN_RATIOS = 0.08, 0.18


def _format_rotation(degrees: int) -> str:
    return f"-r{degrees}" if degrees else ""


def get_thumbnail_path(photo: Photo, name: str) -> str:
    # Cameras with different rotations may have sent the same bytes.
    return f"{CACHE_DIRECTORY}/{photo.sha256[:2]}/{photo.sha256}-{name}{_format_rotation(photo.rotation)}.jpg"


def get_crop_name(reading: Reading) -> str:
    return "-".join(map(str, reading.subject_box.round_edges())) + _format_rotation(reading.rotation)


def list_photo_files(photo: Photo) -> list[str]:
    """Returns the storage paths of the original and of its thumbnails, whether or not they exist."""
    names = [*LONG_SIDE_PIXELS, *map(get_crop_name, photo.readings.all())]
    return [str(photo.file), *(get_thumbnail_path(photo, name) for name in names)]


def encode_plate_crop(picture: Picture, plate: Box) -> bytes:
    """Returns a JPEG of `plate` with a margin."""
    return picture.encode_jpeg(plate.add_margin(*CROP_MARGIN_RATIOS), CROP_SIDE_PIXELS, 90)


def _save_thumbnail(photo: Photo, picture: Picture, view: str | Reading) -> None:
    if isinstance(view, str):
        name, content = view, picture.encode_jpeg(picture.frame, LONG_SIDE_PIXELS[view], 80)
    else:
        name = get_crop_name(view)
        picture, box = (
            picture.rotate_clockwise(view.rotation),
            view.subject_box.rotate_in_frame(view.rotation, picture.frame),
        )
        content = encode_plate_crop(picture, box) if view.box else picture.encode_jpeg(box, CROP_SIDE_PIXELS, 90)
    site_storage.save_file(get_thumbnail_path(photo, name), content)


def write_thumbnails(photo: Photo, picture: Picture, readings: list[Reading]) -> None:
    _save_thumbnail(photo, picture, THUMBNAIL_NAME)
    for reading in readings:
        _save_thumbnail(photo, picture, reading)


def ensure_thumbnail(photo: Photo, name: str) -> str:
    """Returns the storage path of thumbnail `name`, generating the file if it is missing or empty.

    The file does not exist if `name` is unknown or the photo has not been read.
    """
    path = get_thumbnail_path(photo, name)
    if photo.status == Photo.Status.DONE and not (site_storage.exists(path) and site_storage.size(path)):
        views = {name: name for name in LONG_SIDE_PIXELS} | {
            get_crop_name(reading): reading for reading in photo.readings.all()
        }
        if name in views:
            _save_thumbnail(photo, photo.open_picture(), views[name])
    return path
