"""The register's import, lists, the daily register and the administrator's forms. They need no worker."""

import pytest
from playwright.sync_api import expect

from tests.support import servers


@pytest.fixture(scope="module")
def office_site(tmp_path_factory):
    with servers.create_site(tmp_path_factory.mktemp("office")) as site:
        site.start_server(workers=0).create_api_session("administrator").add_user("administrator")
        site.run_python("Camera.objects.create(name='North'); Camera.objects.create(name='Barrier')")
        yield site


@pytest.fixture
def page(page, office_site):
    office_site.log_in(page, "administrator")
    return page


def test_import_preview_asks_about_category_and_shows_changes(page, office_site):
    register_url = f"{office_site.url}/api/v1/register/"
    for plate in ("BP1A1234", "BT2B5678"):
        office_site.api.post(register_url, json={"plate": plate, "category": "Light", "owner": "Pema"})
    content = b"Plate,Employee Name,Type,Expiry\nBlock 2\nBP-1-A1234,Pema,Medium,31/01/2020\nBT-2-B5678,Dawa,Taxi,\n"
    page.goto(f"{office_site.url}/register/import/")
    file = {"name": "leavers.csv", "mimeType": "text/csv", "buffer": content + b"Prepared by: Karma\n"}
    page.get_by_label("CSV or Excel file").set_input_files(file)
    page.get_by_role("button", name="Preview").click()
    expect(page.get_by_role("cell", name="“Block 2” is taken as a heading")).to_be_visible()
    expect(page.get_by_role("button", name="Import", exact=True)).to_have_count(0)
    for plate, answer in {"BP-1-A1234": "The same vehicle", "BT-2-B5678": "Another vehicle"}.items():
        with page.expect_navigation():
            page.get_by_role("group", name=plate).get_by_label(answer).click()
    expect(page.locator("#changes td div")).to_have_text(
        ["Category: Light → Medium", "Valid until: none → 31 Jan 2020"]
    )
    page.get_by_role("button", name="Import", exact=True).click()
    expect(page.get_by_text("New vehicles: 1. Updated: 1.")).to_be_visible()
    rows = office_site.api.get(register_url).json()["results"]
    assert sorted((row["plate"], row["category"], row["owner"], row["valid_until"]) for row in rows) == [
        ("BP1A1234", "Medium", "Pema", "2020-01-31"),
        ("BT2B5678", "Light", "Pema", None),
        ("BT2B5678", "Taxi", "Dawa", None),
    ]


def test_list_rejects_two_plates_on_one_line(page, office_site):
    list_id = office_site.api.post(f"{office_site.url}/api/v1/lists/", json={"name": "Stolen"}).json()["id"]
    page.goto(f"{office_site.url}/lists/{list_id}/")
    page.get_by_label("Plates, one on each line").fill("AB123 CD456")
    page.get_by_role("button", name="Add the plates").click()
    expect(page.get_by_text("“AB123 CD456” does not look like one plate")).to_be_visible()
    assert office_site.api.get(f"{office_site.url}/api/v1/lists/{list_id}/plates/").json()["results"] == []


def test_print_uses_selected_day(page, office_site):
    entry = {"plate": "BG10421", "camera": "North", "direction": "in", "at": "2026-03-04T12:00:00"}
    response = office_site.api.post(f"{office_site.url}/api/v1/entries/", json=entry)
    assert response.ok, response.text
    page.add_init_script("window.print = () => console.log(document.body.innerText)")
    page.goto(f"{office_site.url}/history/daily/")
    page.get_by_label("Day").fill("2026-03-04")
    with page.expect_console_message(lambda message: "Daily register" in message.text) as printed:
        page.get_by_role("button", name="Print").click()
    assert all(text in printed.value.text for text in ("4 March 2026", "BG-1-0421"))
    assert "print" not in page.evaluate("location.search")


def test_webhook_test_uses_typed_address_and_deleted_camera_does_not_widen_scope(page, office_site, webhook_receiver):
    page.goto(f"{office_site.url}/admin/webhooks/webhook/add/")
    page.get_by_label("Name:").fill("Relay")
    page.get_by_label("Address:").fill(f"{office_site.url}/healthz")
    page.get_by_label("Allow list matches").check()
    page.get_by_label("Barrier", exact=True).check()
    page.get_by_role("button", name="Save", exact=True).click()
    office_site.run_python("Camera.objects.filter(name='Barrier').delete()")
    page.reload()
    page.get_by_label("Address:").fill(webhook_receiver.url)
    page.get_by_role("button", name="Save and send a test").click()
    expect(page.get_by_text("“Relay” took the test")).to_be_visible()
    assert [event["type"] for event in webhook_receiver.events] == ["test"]
    expect(page.get_by_text("Its cameras were deleted, so nothing is sent")).to_be_visible()
    page.get_by_label("All cameras").check()
    page.get_by_role("button", name="Save and continue").click()
    expect(page.get_by_text("With none ticked, all count")).to_be_visible()
