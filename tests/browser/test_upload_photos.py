import pytest
from playwright.sync_api import expect

from tests.support import photos, servers


@pytest.fixture(scope="module")
def gate_site(tmp_path_factory):
    with servers.create_site(tmp_path_factory.mktemp("gate")) as site:
        site.start_server().add_user("guard")
        site.run_python("Camera.objects.create(name='North gate')")
        yield site


def make_file_payload(name, data):
    return {"name": name, "mimeType": "image/jpeg", "buffer": data}


def test_first_run_setup_reads_sample_photos(page, site):
    page.goto(site.start_server().setup_link)
    page.get_by_label("Username").fill("admin")
    for field in page.locator("[type=password]").all():
        field.fill(servers.PASSWORD)
    page.get_by_role("button", name="Create and log in").click()
    page.get_by_role("button", name="Read the sample photos").click()
    expect(page.locator(".tile .plate")).to_have_count(3)
    assert set(page.locator(".tile .plate").all_inner_texts()) == {"BP-1-A1234", "BT-2-B5678", "BG-1-0421"}

    page.set_viewport_size({"width": 390, "height": 800})
    for link in page.get_by_role("navigation", name="Main").get_by_role("link").all():
        expect(link).to_be_in_viewport(ratio=1)
    page.get_by_text("BT-2-B5678").click()
    expect(page.locator(".reading")).to_contain_text("Taxi")
    expect(page.locator(".scene rect")).to_have_count(2)
    page.wait_for_load_state()
    assert page.locator(".crop").evaluate("image => image.naturalWidth") > 100
    page.go_back()
    page.get_by_role("button", name="Remove the sample photos").click()
    expect(page.get_by_text("No photos yet")).to_be_visible()
    assert page.goto(site.setup_link).status == 404


def test_upload_reports_invalid_files_and_reads_valid_ones(page, gate_site):
    gate_site.log_in(page, "guard")
    page.goto(f"{gate_site.url}/photos/")
    page.get_by_label("Camera or gate").select_option(label="North gate")
    valid_jpeg = photos.render_jpeg("BP-3-C4455")
    files = [
        make_file_payload("<b>notes.jpg", b"words"),
        make_file_payload("a.jpg", valid_jpeg),
        make_file_payload("b.jpg", valid_jpeg),
        make_file_payload("c.jpg", valid_jpeg[:9000]),
    ]
    page.get_by_label("Choose photos").set_input_files(files)
    expect(page.locator(".upload-status")).to_contain_text("Sent 2 of 4. Already here: 1. Refused: 2.")
    expect(page.locator(".upload-status")).to_contain_text("<b>notes.jpg: The file is not a photo")
    expect(page.locator(".upload-status")).to_contain_text("c.jpg: The file is cut short")
    expect(page.locator(".tile", has_text="BP-3-C4455")).to_contain_text("North gate")
    assert [photo["is_live"] for photo in page.request.get(f"{gate_site.url}/api/v1/photos/").json()["results"]] == [
        False
    ]


def test_offline_upload_can_be_retried(page, gate_site):
    gate_site.log_in(page, "guard")
    page.goto(f"{gate_site.url}/photos/")
    page.context.set_offline(True)
    dropped = page.evaluate_handle(
        "bytes => { const d = new DataTransfer(); d.items.add(new File([new Uint8Array(bytes)], 'a.jpg')); return d }",
        list(photos.render_jpeg("BT-4-D7788")),
    )
    page.dispatch_event(".drop-zone", "drop", {"dataTransfer": dropped})
    expect(page.locator(".upload-status")).to_contain_text("It could not be sent")
    expect(page.locator("#offline")).to_be_visible()
    page.context.set_offline(False)
    page.get_by_role("button", name="Send the unsent photos again").click()
    expect(page.get_by_text("BT-4-D7788")).to_be_visible()
    expect(page.locator("#offline")).to_be_hidden()

    page.route("**/api/v1/photos/", lambda route: route.abort())
    page.get_by_label("Choose photos").set_input_files([make_file_payload("b.jpg", photos.render_jpeg("BT-4-D7799"))])
    expect(page.locator(".upload-status")).to_contain_text("b.jpg: It could not be sent")
    page.goto(f"{gate_site.url}/history/")
    page.unroute_all()
    page.goto(f"{gate_site.url}/photos/")
    expect(page.get_by_text("BT-4-D7799")).to_be_visible()
