import pytest
from django.core.exceptions import ValidationError

from recognition.plate_text import normalise_plate_text, parse_plate_cell


@pytest.mark.parametrize(
    "cell",
    ["bp 1 a 1234", "MH12 AB1234", "29-B1 123.45", "AB12 CDE", "B 1234 XYZ", "Abc 123", "AB123CD456", "KA 01 EK 171"],
)
def test_single_plate_is_accepted(cell):
    assert parse_plate_cell(cell) == normalise_plate_text(cell)


@pytest.mark.parametrize(
    "cell",
    [
        "AB123 CD456",
        "AB-123 CD-456",
        "AB 123 CD 456",
        "BP1A1234 5678",
        "BP1A1234 OLD",
        "AB123 old",
        "RBA 1234 old",
        "Block 2",
    ],
)
def test_two_plates_or_remark_is_rejected(cell):
    with pytest.raises(ValidationError, match="does not look like one plate"):
        parse_plate_cell(cell)
