from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support import clips, photos, servers

FRONT_PLATES = {"openalpr/0002": "JQS5683", "openalpr/0120": "1049338"}  # test_foreground.py has more


@pytest.fixture(scope="module")
def gate_site(tmp_path_factory):
    with servers.create_site(tmp_path_factory.mktemp("gate")) as site:
        site.start_server().create_api_session().run_python(
            f"User.objects.create_user('reviewer', password={servers.PASSWORD!r}, role='reviewer');"
            " [Camera.objects.create(name=name, direction='in') for name in ('South', 'Street')];"
            " from tests.support.plate_lists import create_listed_plate;"
            " create_listed_plate('watch', 'BG2C7001'); create_listed_plate('watch', '08E6CK')"
        )
        yield site


def get_entries(site, **filters):
    return site.api.get(f"{site.url}/api/v1/entries/", params=filters).json()["results"]


def test_review_supports_keyboard_only_input(page, gate_site):
    gate_site.run_python("SiteSettings.objects.update_or_create(pk=1, defaults={'spot_check_percent': 100})")
    for index in range(5):
        captured_at = datetime.now(UTC) - timedelta(hours=5 - index)
        gate_site.wait_for_result(
            gate_site.upload_photo(
                photos.render_jpeg(f"BG-3-C443{index}"), camera="Desk", captured_at=captured_at.isoformat()
            )
        )
    gate_site.run_python(
        "Reading.objects.filter(model_text='BG3C4432').update(candidates=[['BG3C4432', .6], ['BG3C4482', .4]])"
    )
    gate_site.log_in(page, "reviewer")
    page.goto(f"{gate_site.url}/review/")
    text = page.get_by_label("Plate", exact=True)

    def expect_text_and_press(expected, *keys):
        expect(text).to_have_value(expected)
        expect(text).to_be_focused()
        for key in keys:
            page.keyboard.press(key)

    expect_text_and_press("BG3C4434", "?")
    expect(page.get_by_role("dialog")).to_contain_text("Next or previous candidate")
    page.keyboard.press("Escape")
    expect_text_and_press("BG3C4434", "Enter")
    expect_text_and_press("BG3C4433", *"bp-1-z9999", "Enter")
    expect(page.locator("mark:visible")).to_have_text("3")
    expect_text_and_press("BG3C4432", "ArrowDown", "Enter")
    expect_text_and_press("BG3C4431", "\\")
    expect_text_and_press("BG3C4430", "[")
    expect_text_and_press("BG3C4431", "/")
    expect_text_and_press("BG3C4430", "]")
    expect(page.get_by_text("Nothing to review")).to_be_visible()
    expect(page.locator("#pending-count")).to_have_text("1")
    assert [(entry["plate"], entry["state"]) for entry in get_entries(gate_site, camera="Desk")] == [
        ("BG3C4434", "confirmed"),
        ("BP1Z9999", "confirmed"),
        ("BG3C4482", "confirmed"),
        ("", "unreadable"),
        ("BG3C4430", "accepted"),
    ]

    page.reload()
    page.context.set_offline(True)
    expect_text_and_press("BG3C4430", "Enter")
    expect(page.locator("#error-message")).to_contain_text("not saved")
    page.context.set_offline(False)
    expect_text_and_press("BG3C4430", "Enter")
    expect(page.locator("#pending-count")).to_have_text("0")

    page.reload()
    page.keyboard.press("[")
    expect(text).to_have_value("BG3C4430")
    page.get_by_role("link", name="Grid").click()
    page.get_by_label("Plate", exact=True).press("Enter")
    expect(page.get_by_role("button", name="Confirm the ticked plates")).to_be_focused()
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Undo the last 1").click()
    expect(page.get_by_text("Undone: 1.")).to_be_visible()

    entry_url = f"{gate_site.url}/history/{get_entries(gate_site, camera='Desk')[0]['id']}/"
    page.goto(entry_url)
    page.get_by_role("link", name="Correct").click()
    page.locator("[name=colour]:visible").select_option("brown")
    text.fill("BG3C4439")
    text.press("Enter")
    expect(page).to_have_url(entry_url)
    expect(page.locator("main dl").first).to_contain_text("Brown")


def test_incremental_search_and_csv_export(page, gate_site):
    for printed in ("BT-2-B5678", "BP-1-A1234"):
        gate_site.wait_for_result(gate_site.upload_photo(photos.render_jpeg(printed), camera="North"))
    gate_site.log_in(page, "reviewer")
    page.goto(f"{gate_site.url}/history/")
    expect(page.get_by_role("searchbox")).to_be_focused()
    page.keyboard.type("bt-2 b5")
    expect(page.locator(".entry-list .plate")).to_have_text(["BT-2-B5678"])
    expect(page).to_have_url(f"{gate_site.url}/history/?plate=bt-2+b5")
    page.reload()
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    _, row = Path(download.value.path()).read_text(encoding="utf-8-sig").splitlines()
    assert "BT-2-B5678,North" in row
    page.get_by_text("Filters").click()
    page.get_by_label("From:").fill("2099-01-01")
    expect(page.locator("#results")).to_contain_text("No entries found")
    page.reload()
    expect(page.get_by_label("From:")).to_have_value("2099-01-01")
    page.get_by_label("From:").fill("")
    page.get_by_role("searchbox").fill("8P1A")
    expect(page.locator("#results")).to_contain_text("These plates look alike")
    page.locator(".entry-list a").click()
    page.get_by_role("link", name="history", exact=False).last.click()
    expect(page.get_by_role("heading", name="Timeline")).to_be_visible()


def test_guard_works_a_gate_on_a_phone(page, gate_site):
    def take_photo(printed):
        payload = {"name": "a.jpg", "mimeType": "image/jpeg", "buffer": photos.render_jpeg(printed)}
        page.get_by_label("Take a photo").set_input_files([payload])

    gate_site.run_python("Camera.objects.create(name='East', direction='in')")
    gate_site.log_in(page, "reviewer")
    page.goto(f"{gate_site.url}/lists/")
    page.get_by_label("Name").fill("Stolen")
    page.keyboard.press("Enter")
    page.get_by_label("Plates, one on each line").fill("bp 4 d7788")
    page.get_by_role("button", name="Add the plates").click()
    page.set_viewport_size({"width": 390, "height": 664})
    page.goto(f"{gate_site.url}/photos/")
    page.get_by_label("Camera or gate").select_option(label="East")
    take_photo("BP-4-D7788")
    alert, card = page.locator(".alert"), page.locator(".arrival")
    expect(alert).to_contain_text("Watch list: Stolen")
    expect(alert).to_be_in_viewport()
    expect(page.locator(".tile").first).to_contain_text("Denied")

    page.goto(f"{gate_site.url}/gate/?camera=East")
    take_photo("BT-5-A2211")
    expect(card).to_contain_text("BT-5-A2211")
    expect(alert).to_contain_text("BP-4-D7788")
    for element in (card.locator(".plate"), card.locator(".decision"), page.locator(".alert-summary")):
        expect(element).to_be_in_viewport(ratio=1)
    page.keyboard.press("a")
    expect(alert).to_have_count(0)
    assert get_entries(gate_site, list="Stolen")[0]["matches"][0]["acknowledged_at"]

    card.get_by_role("link", name="Correct").click()
    page.get_by_label("Plate").fill("BT5A2217")
    page.keyboard.press("Enter")
    card.get_by_role("link", name="Note").click()
    page.get_by_label("Note").fill("Delivery")
    page.keyboard.press("Enter")
    card.get_by_role("button", name="Allow").click()
    expect(card.locator(".decision.allow")).to_contain_text("Decided by the guard")
    expect(card).to_contain_text("Delivery")

    inside_page = page.context.new_page()
    inside_page.goto(f"{gate_site.url}/inside/")
    inside_page.get_by_role("searchbox").fill("5a22")
    expect(inside_page.locator(".entry-list .plate")).to_have_text(["BT-5-A2217"])
    page.get_by_role("link", name="Type an entry").click()
    page.get_by_label("Plate").fill("BT5A2277")
    page.get_by_label("Direction").select_option("out")
    page.get_by_role("button", name="Save the entry").click()
    expect(card).to_contain_text("Its arrival was not seen")
    page.get_by_role("button", name="Yes, it is BT-5-A2217").click()
    expect(card).to_contain_text("Exit")
    expect(card).to_contain_text("Stayed")
    expect(inside_page.get_by_text("No such vehicle is inside")).to_be_visible()

    gate_site.run_python(
        "Camera.objects.filter(name='East').update(name='West'); import time; time.sleep(1);"
        " User.objects.filter(username='reviewer').update(role='viewer')"
    )
    expect(page.locator("#offline")).to_contain_text("out of date")
    expect(page.locator("h1")).to_have_text("West")
    expect(page.locator("#gate-status")).to_have_css("filter", "grayscale(1)")
    gate_site.run_python("User.objects.filter(username='reviewer').update(role='reviewer')")


def test_no_vehicle_is_lost_or_replaced_at_gate(page, gate_site, tmp_path):
    def type_entry(text, direction="", gate="South"):
        page.goto(f"{gate_site.url}/gate/type/?camera=South")
        page.get_by_label("Plate").fill(text)
        page.get_by_label("Gate:").select_option(gate)
        page.get_by_label("Direction").select_option(direction)
        page.get_by_role("button", name="Save the entry").click()

    def upload_photo(printed, seed=3, camera="South", quality=90, **fields):
        jpeg = photos.encode_image(photos.render_car(printed, seed), quality=quality)
        gate_site.wait_for_result(gate_site.upload_photo(jpeg, camera=camera, **fields))

    def list_entries():
        return [(entry["plate"], entry["state"]) for entry in get_entries(gate_site, camera="South")]

    gate_site.log_in(page, "reviewer")
    card, rows = page.locator(".arrival"), page.locator(".entry-list .plate")

    # A doubtful read in three photos is corrected to a typed plate, which an undo restores, and then marked unreadable.
    type_entry("BT3A6001")
    for quality in (70, 80, 90):
        upload_photo("BP-2-A47", quality=quality)
    assert list_entries() == [("BP2A47", "unconfirmed"), ("BT3A6001", "confirmed")]
    page.goto(f"{gate_site.url}/review/")
    text = page.get_by_label("Plate", exact=True)
    expect(text).to_have_value("BP2A47")
    text.fill("BT3A6001")
    text.press("Enter")
    servers.wait_until(lambda: list_entries() == [("BT3A6001", "confirmed")], 30)
    page.get_by_role("button", name="Undo").click()
    servers.wait_until(lambda: list_entries() == [("BP2A47", "unconfirmed"), ("BT3A6001", "confirmed")], 30)
    expect(text).to_have_value("BP2A47")
    page.get_by_role("button", name="Unreadable").click()
    servers.wait_until(lambda: list_entries() == [("", "unreadable"), ("BT3A6001", "confirmed")], 30)

    # Typing a plate that is one character from a photographed one asks first, and keeps both vehicles.
    upload_photo("BP-5-B9938", 11)
    type_entry("BP5B9939")
    expect(page.get_by_role("alert").filter(has_text="Is it the same vehicle")).to_be_visible()
    page.get_by_role("button", name="No, another vehicle").click()
    expect(card).to_contain_text("BP-5-B9939")
    expect(rows.first).to_have_text("BP-5-B9938")

    # In, Out and In within 90 seconds are three entries.
    for direction in ("out", "in"):
        type_entry("BP5B9939", direction)
    expect(card).to_contain_text("Arrival")
    expect(rows.filter(has_text="BP-5-B9939")).to_have_count(2)

    # An old photo and an undated video are listed, but neither becomes the vehicle at the gate.
    upload_photo("BG-4-D3005", captured_at=(datetime.now(UTC) - timedelta(days=30)).isoformat())
    page.goto(f"{gate_site.url}/photos/")
    page.get_by_label("Camera or gate").select_option(label="South")
    clip = clips.write_clip(tmp_path / "undated.mp4", clips.render_passage("BT-2-B5678", 1))
    page.get_by_label("Choose photos").set_input_files(clip)
    servers.wait_until(lambda: ("BT2B5678", "accepted") in list_entries())
    page.goto(f"{gate_site.url}/gate/?camera=South")
    expect(rows.filter(has_text="BT-2-B5678")).to_have_count(1)
    expect(card.locator(".plate")).to_have_text(["BP-5-B9939"])
    expect(card.get_by_role("button", name="Allow")).to_be_visible()

    # An entry at the wrong gate is moved, and one typed for another gate shows its alert here.
    upload_photo("BT-1-C8002", camera="Suoth")
    page.goto(f"{gate_site.url}/history/{get_entries(gate_site, camera='Suoth')[0]['id']}/")
    page.get_by_text("Move to another gate or direction").click()
    page.get_by_label("Gate:").select_option("South")
    page.get_by_role("button", name="Move the entry").click()
    expect(page.locator("main dl").first).to_contain_text("South")
    page.goto(f"{gate_site.url}/inside/")
    expect(rows.filter(has_text="BT-1-C8002")).to_have_count(1)
    expect(rows.filter(has_text="BP-5-B9939")).to_have_count(1)
    type_entry("BG2C7001", gate="Suoth")
    expect(page.locator("h1")).to_have_text("South")
    expect(page.locator(".alert")).to_contain_text("BG-2-C7001")


@pytest.mark.shared
def test_gate_shows_front_vehicle_of_real_photos(page, gate_site):
    def take_photo(name):
        page.get_by_label("Take a photo").set_input_files(photos.SHARED_DIRECTORY / f"data/eval/{name}.jpg")

    gate_site.log_in(page, "reviewer")
    page.goto(f"{gate_site.url}/gate/?camera=Street")
    for name, expected in FRONT_PLATES.items():
        take_photo(name)
        expect(page.locator(".arrival .plate")).to_have_text([expected])
    take_photo("openalpr/0112")  # a close-up, with no vehicle
    expect(page.locator(".alert")).to_contain_text("08E6CK")
    page.goto(f"{gate_site.url}/inside/?camera=Street")
    expect(page.locator(".entry-list .plate")).to_have_text([*FRONT_PLATES.values(), "08E6CK"])
