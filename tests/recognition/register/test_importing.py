from datetime import date, datetime
from io import BytesIO

import openpyxl
import pytest
import xlsxwriter
from django.core.exceptions import ValidationError
from django.core.files.uploadedfile import SimpleUploadedFile
from hypothesis import given
from hypothesis import strategies as st
from openpyxl.chart import BarChart
from openpyxl.styles import Font

from recognition.models import Registration
from recognition.register import dates, importing, spreadsheets

CANONICAL_CSV = (
    "Plate,Owner,Category,Group,Valid from,Valid until\n"
    "BP-1-A1234,Café One,Light,Staff,2026-02-01,2027-12-31\n"
    "BP-1-A1234,Depot,Truck,,,\n"
)
EXPECTED_ROWS = [
    ("BP1A1234", "Café One", "Light", "Staff", date(2026, 2, 1), date(2027, 12, 31)),
    ("BP1A1234", "Depot", "Truck", "", None, None),
]


def get_register_rows():
    return list(Registration.objects.values_list("text", "owner", "category", "group", "valid_from", "valid_until"))


def save_workbook(workbook):
    workbook.save(file := BytesIO())
    return file.getvalue()


def build_workbook():
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes only"])
    sheet = workbook.create_sheet("Vehicles")
    sheet.append(["Vehicle register"])
    sheet.append([None, "Regn. No.", "Owner's name", "Type", "Dept", "Issue date", "Expiry"])
    sheet.append([1, "BP-1-A1234", "Café One", "Light", "Staff", datetime(2026, 2, 1), 46752])
    sheet.append([2, "bp1a1234", "Depot", "Truck"])
    return save_workbook(workbook)


@pytest.fixture
def import_file(log_in):
    client = log_in("reviewer")

    def import_file(content, query=""):
        """Uploads `content`, confirms the preview, and returns the final page's HTML."""
        file = SimpleUploadedFile("register.csv", content if isinstance(content, bytes) else content.encode())
        before, preview = get_register_rows(), client.post("/register/import/", {"file": file}, follow=True)
        assert get_register_rows() == before
        path = preview.request["PATH_INFO"]
        return preview.text if path == "/register/import/" else client.post(path + query, follow=True).text

    return import_file


def build_csv_with_dates(first, second):
    return CANONICAL_CSV.replace("2026-02-01", first).replace("2027-12-31", second)


@pytest.mark.parametrize(
    "content",
    [
        CANONICAL_CSV,
        CANONICAL_CSV.replace(",", ";").replace("\n", "\r\n").encode("cp1252"),
        CANONICAL_CSV.replace(",", "\t").encode("utf-16"),
        "\ufeffsep=,\nPlate\n\n" + CANONICAL_CSV.replace("\n", "\n,,,\n") + "Total,2\n",
        CANONICAL_CSV.replace("Plate,Owner", " VEHICLE NO. , owner name").replace("BP-1-A", " bp 1\u2013a"),
        CANONICAL_CSV + CANONICAL_CSV,
        build_csv_with_dates("01/02/2026", "31/12/2027"),
        build_csv_with_dates("2/1/26", "12/31/27"),
        build_csv_with_dates("1st Feb 2026", '"December 31, 2027"'),
        build_csv_with_dates("2026/2/1 00:00", "31-DEC-27"),
        build_workbook(),
        CANONICAL_CSV.replace("Valid until", "Pass Valid Till"),
        "Sl. No.," + CANONICAL_CSV.replace("\nBP", "\n1,BP") + "3\n4.\n,Total,2\n,,Prepared by:,,Verified by\n",
        CANONICAL_CSV.replace("Owner", "Employee Name") + "\nPrepared by: Karma,,Date: 1/2/2027\n(Admin Officer)\n",
        CANONICAL_CSV.replace("until\n", "until,Driver name\nBlock 2\n") + ",Checked by,Pema\n",
        CANONICAL_CSV.encode("utf-8-sig"),
    ],
    ids=range(16),
)
def test_format_variants_import_identically(import_file, content):
    assert "New vehicles: 2" in import_file(content)
    assert get_register_rows() == EXPECTED_ROWS


def test_ambiguous_dates_require_date_order(import_file):
    content = build_csv_with_dates("01/02/2026", "03/04/2027")
    assert "?dates=month_first" in import_file(content)
    assert get_register_rows() == []
    import_file(content, "?dates=month_first")
    assert get_register_rows()[0][4:] == (date(2026, 1, 2), date(2027, 3, 4))


def test_invalid_rows_are_reported_and_nothing_is_imported(import_file):
    rows = [",Nobody", "BP?1,x", "BP1A1,,,,31/31/2026", "BP1A2,,,,2027-01-02,2027-01-01", "BP1A1234,Other,truck"]
    page = import_file(CANONICAL_CSV + "\n".join(rows))
    expected_messages = [
        "plate is missing",
        "is not a plate",
        "is not a date",
        "a day before",
        "Row 3 has the same plate",
    ]
    for row_number, expected_message in enumerate(expected_messages, 4):
        assert expected_message in page.split(f"<td>{row_number}</td>")[1].split("</tr>")[0]
    assert get_register_rows() == []


def test_reimport_updates_rows_and_preserves_missing_columns(import_file):
    import_file(CANONICAL_CSV)
    assert "New vehicles: 0. Updated: 0" in import_file(CANONICAL_CSV)
    assert "Updated: 1" in import_file("Plate,Category,Owner\nBP1A1234,LIGHT,New owner")
    assert get_register_rows() == [("BP1A1234", "New owner", *EXPECTED_ROWS[0][2:]), EXPECTED_ROWS[1]]


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("Colour,Make\nRed,Tata", "No column of plates"),
        ("Plate\n", "no vehicles"),
        ("Plate,Vehicle no\nBP1A1,1", "mean the same"),
        ('Plate,Owner\nBP1A1,"Depot\nBP1A2,Shop\n', "quote"),
        (b"\xd0\xcf\x11\xe0\0\0\0\x81", "neither CSV nor .xlsx"),
        (build_workbook()[:900], "damaged"),
        ("Plate\n" + "BP1A1234\n" * (spreadsheets.MAX_SHEET_ROWS + 1), "more than 200,000 rows"),
    ],
    ids=range(7),
)
def test_invalid_file_is_rejected_with_reason(import_file, content, expected_message):
    assert expected_message in import_file(content)
    assert get_register_rows() == []


@given(
    st.dates(date(2000, 1, 1), date(2060, 1, 1)),
    st.sampled_from(["%Y-%m-%d", "%d.%m.%Y", "%d/%m/%y", "%d %B %Y", "%a, %d %b %Y", "%Y%m%d", "%Y-%m-%dT%H:%M:%SZ"]),
)
def test_date_formats_round_trip(day, date_format):
    assert dates.parse_date(day.strftime(date_format), dates.DateOrder.DAY_FIRST) == day


def test_import_without_category_updates_unique_match_or_reports_ambiguity(import_file):
    import_file(CANONICAL_CSV + "BT2B5678,Rank,Taxi,,,2030-01-01")
    assert "several categories" in import_file("Plate,Valid until\nBP1A1234,2020-01-01")
    import_file("Plate,Valid until\nBT2B5678,2020-01-01")
    assert get_register_rows() == [*EXPECTED_ROWS, ("BT2B5678", "Rank", "Taxi", "", None, date(2020, 1, 1))]


@pytest.mark.parametrize(
    "row",
    [
        "BP1A1,#N/A",
        "BP1A1,########",
        "Total 1,",
        "BP-1-A1234/35,",
        "BP-8-A1234 old,",
        "Truck BP-1-A1234,",
        "BP1A1,31/12/99",
        "BP1A1,31 Dec 99",
    ],
)
def test_invalid_date_or_plate_cell_is_row_error(import_file, row):
    assert "1 row has an error" in import_file(f"Plate,Valid until\n{row}\nBP1A2,-")


def test_merged_cells_fill_each_row_and_ignored_sheets_are_reported():
    workbook = openpyxl.Workbook()
    for row in (["Plate", "Group"], ["BP1A1", "Staff"], ["BP1A2"], ["BP1A3"]):
        workbook.active.append(row)
    workbook.active.merge_cells("B2:B3")
    workbook.create_sheet("More").append(["BP1A4"])
    [table], ignored_sheets = spreadsheets.read_tables(save_workbook(workbook))
    assert ([row.cells["group"] for row in table.rows], ignored_sheets) == (["Staff", "Staff", ""], ["More"])


def test_hidden_and_chart_sheets_are_skipped_and_row_limit_spans_sheets(monkeypatch):
    workbook = openpyxl.Workbook()
    workbook.create_chartsheet("Chart", 0).add_chart(BarChart())
    for name, state in {"Old": "hidden", "Cars": "visible", "Trucks": "visible"}.items():
        sheet = workbook.create_sheet(name)
        sheet.append(["Plate"]), sheet.append(["BP1A1"])
        sheet.sheet_state, sheet.print_area = state, "A1:A2"
    workbook.save(file := BytesIO())
    assert [table.name for table in spreadsheets.read_tables(file.getvalue())[0]] == ["Cars", "Trucks"]
    monkeypatch.setattr(spreadsheets, "MAX_WORKBOOK_ROWS", 1)
    with pytest.raises(ValidationError, match="over 1 rows"):
        spreadsheets.read_tables(file.getvalue())


def test_repeated_cell_text_is_interned():
    with xlsxwriter.Workbook(file := BytesIO()) as workbook:
        workbook.add_worksheet().write_column(0, 0, ["Plate", "a  long text", "a  long text"])
    [table], _ = spreadsheets.read_tables(file.getvalue())
    assert table.rows[0].cells["text"] is table.rows[1].cells["text"]


def list_added_values(plan, name):
    return [getattr(addition.vehicle, name) for addition in plan.additions]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("owner", ["敦辩渤凰", "ཀརྨ་", "Ã©", "Nguyễn"])
def test_unicode_text_is_decoded_exactly(db, encoding, owner):
    plan = importing.build_import_plan(f"Plate,Owner\nBP1A1234,{owner}\n".encode(encoding))
    assert list_added_values(plan, "owner") == [owner]


def test_doubtful_csv_rows_are_corrected_or_reported(db):
    rows = ["Block 2,,,", "1234.0,A,,", "BP1A1111,B,2020-01-01", "BP1A2222,C,Staff", "BP1A3333,#REF!,,", "Page 1 of 2"]
    plan = importing.build_import_plan("\n".join(["Plate,Owner,Group,Valid until", *rows]).encode())
    assert list_added_values(plan, "text") == ["1234", "BP1A2222"]
    expected_parts = ["heading", "as 1234.", "“Group” holds the date", "fewer cells", "spreadsheet's error", "footer"]
    messages = sorted(plan.errors + plan.warnings + plan.unknown_formats)
    for (_location, message), part in zip(messages, expected_parts, strict=True):
        assert part in message
    assert [*dict(plan.errors)] == ["4", "6"]


def test_hidden_struck_and_uncalculated_rows_are_reported(db):
    sheet = (workbook := openpyxl.Workbook()).active
    sheet.append(["Plate", "Valid until", "Remarks"])
    for number, expiry in enumerate([None, None, "2030-01-01", "=TODAY()+30", datetime(1999, 12, 31)], 2):
        sheet.append([f"BP1A000{number}", expiry, "=1+1"])
    sheet.row_dimensions[2].hidden = True
    sheet["A3"].font = sheet["C4"].font = Font(strike=True)
    plan = importing.build_import_plan(save_workbook(workbook))
    assert list_added_values(plan, "text") == ["BP1A0004", "BP1A0006"]
    expected = [("Sheet, 5", "formula"), ("Sheet, 2", "hidden"), ("Sheet, 3", "struck"), ("Sheet, 6", "ended in 1999")]
    for (location, message), (expected_location, part) in zip(plan.errors + plan.warnings, expected, strict=True):
        assert (location, part in message) == (expected_location, True)


@pytest.mark.parametrize(
    ("sheets", "expected_months"), [(["01/02/2030", "25/12/2030"], [2, 12]), (["25/11/2030", "12/25/2030"], [11, 12])]
)
def test_date_order_is_inferred_across_sheets(db, sheets, expected_months):
    workbook = openpyxl.Workbook()
    for index, expiry in enumerate(sheets):
        sheet = workbook.create_sheet(str(index))
        sheet.append(["Plate", "Expiry"]), sheet.append([f"BP1A000{index}", expiry])
    plan = importing.build_import_plan(save_workbook(workbook))
    assert [day.month for day in list_added_values(plan, "valid_until")] == expected_months


def test_two_digit_year_first_date_is_never_guessed(import_file):
    content = "Plate,Expiry\nBP1A1234,27-12-05\n"
    assert "?dates=year_first" in import_file(content)
    assert "could be in 2005 or 2027" in import_file(content + "BP1A4321,31/12/2030")
    import_file(content, "?dates=year_first")
    assert Registration.objects.get().valid_until == date(2027, 12, 5)


@pytest.mark.parametrize(
    ("decision", "expected"), [("replace", ["Medium", "Truck"]), ("add", ["Light", "Medium", "Truck"])]
)
def test_changed_category_requires_decision(import_file, log_in, decision, expected):
    import_file(CANONICAL_CSV)
    content = CANONICAL_CSV.replace("Light", "Medium").replace("2027-12-31", "2026-03-01")

    def post_to_api(**fields):
        file = SimpleUploadedFile("register.csv", content.encode())
        return log_in("reviewer").post("/api/v1/register/import/", {"file": file, **fields})

    assert "Is it the same vehicle?" in import_file(content)
    assert "2: BP1A1234 is registered in another category" in post_to_api().json()["file"][0]
    assert get_register_rows() == EXPECTED_ROWS
    assert post_to_api(categories=decision).status_code == 200
    assert [row[2] for row in get_register_rows()] == expected
    assert Registration.objects.get(category_key="medium").valid_until == date(2026, 3, 1)
    assert post_to_api().json()["unchanged"] == 2


def test_replacing_one_of_several_categories_is_rejected(import_file):
    import_file(CANONICAL_CSV)
    assert "Several vehicles have this plate" in import_file("Plate,Category\nBP1A1234,Bus", "?categories=replace")
    assert get_register_rows() == EXPECTED_ROWS


def test_preview_pages_list_every_changed_row(import_file, log_in):
    plates = [f"BP1A{number:04}" for number in range(201)]
    import_file("Plate,Owner\n" + ",Before\n".join([*plates, ""]))
    file = SimpleUploadedFile("register.csv", ("Plate,Owner\n" + ",After\n".join([*plates, ""])).encode())
    client = log_in("reviewer")
    path = client.post("/register/import/", {"file": file}).url
    pages = [client.get(path, {"page": number}).text for number in (1, 2)]
    assert [page.count("Owner: Before → <strong>After</strong>") for page in pages] == [200, 1]
