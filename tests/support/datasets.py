"""Dataset files for tests, and a fixture that runs commands in this process."""

import json
from io import StringIO

import pytest
from django.core.management import call_command
from PIL import Image

from annotation.models import Annotation
from anpr_site.maintenance import first_run
from tests.support import photos


def make_jpeg(shade=0, size=(200, 100)):
    """Returns a small solid-colour JPEG whose content is unique to `shade`."""
    return photos.encode_image(Image.new("RGB", size, (shade % 256, 90, 90)), comment=str(shade))


def make_truth_jsonl(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def make_voc_xml(*boxes, size=(200, 100), name="a.jpg"):
    objects = "".join(
        f"<object><name>{kind}</name><bndbox><xmin>{x0}</xmin><ymin>{y0}</ymin><xmax>{x1}</xmax><ymax>{y1}</ymax>"
        "</bndbox></object>"
        for kind, x0, y0, x1, y1 in boxes
    )
    size_element = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>" if size else ""
    return f"<annotation><filename>{name}</filename>{size_element}{objects}</annotation>"


def get_stored_boxes():
    """Returns each annotation's boxes by photo name."""
    return {
        annotation.photo.name: [(kind, *box, text) for kind, box, text, *_ in annotation.box_labels]
        for annotation in Annotation.objects.all()
    }


@pytest.fixture
def make_directory(tmp_path_factory):
    def make_directory(files):
        root = tmp_path_factory.mktemp("files")
        for name, content in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return root

    return make_directory


@pytest.fixture
def run_anpr(db, monkeypatch):
    """A function that runs a command in this process on the test database, and returns its stdout."""
    monkeypatch.setattr(first_run, "prepare_site", lambda: None)

    def run_anpr(*arguments):
        output = StringIO()
        call_command(*map(str, arguments), stdout=output)
        return output.getvalue()

    return run_anpr
