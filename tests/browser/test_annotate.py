import json
import re
import zipfile
from itertools import count
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.support import photos, servers
from tests.support.datasets import make_jpeg, make_voc_xml

PHOTO_SIZE = 2000, 1200
MARKER_BOX = 900, 500, 1000, 540  # white, on black
PLATE_ROW = {"kind": "plate", "box": MARKER_BOX, "text": "AB1"}
LABELS_URL = re.compile("/labels/")
PROPERTY_ROUND_COUNT = 2
UNIQUE_IDS = count()


@pytest.fixture(scope="module")
def annotation_site(tmp_path_factory, browser):
    with servers.create_site(tmp_path_factory.mktemp("studio")) as site:
        site.start_server("--workers", "1").add_user("annotator")
        site.add_user("administrator")
        site.sessions = {}
        for role in ("annotator", "administrator"):
            site.sessions[role] = browser.new_context()
            site.log_in(site.sessions[role].new_page(), role)
        yield site


@pytest.fixture
def page(page, annotation_site):
    page.context.add_cookies(annotation_site.sessions["annotator"].cookies())
    page.on("dialog", lambda dialog: dialog.accept())
    return page


def request_json(site, method, path, role="administrator", **body):
    session = site.sessions[role]
    token = next(cookie["value"] for cookie in session.cookies() if cookie["name"] == "csrftoken")
    response = session.request.fetch(site.url + path, method=method, headers={"X-CSRFToken": token}, **body)
    assert response.ok, response.text()
    return response.json()


def upload_photo(site, data):
    image = {"name": "car.jpg", "mimeType": "image/jpeg", "buffer": data}
    return request_json(site, "POST", "/api/v1/photos/", multipart={"image": image, "purpose": "training"})["id"]


def get_document(site, pk):
    """Polls until no worker holds the photo's job."""
    request, url = site.sessions["annotator"].request, f"{site.url}/annotate/{pk}/labels/"
    return servers.wait_until(lambda: (response := request.get(url)).ok and response.json())


def save_as_other_user(site, pk, *boxes, state="draft"):
    """Replaces the boxes through the API. Each of `boxes` is a row, or the edges of a vehicle."""
    rows = [box if isinstance(box, dict) else {"kind": "vehicle", "box": box} for box in boxes]
    content = {"boxes": rows, "boxed": ["plate", "vehicle"], "state": state}
    revision = get_document(site, pk)["revision"]
    request_json(site, "PUT", f"/api/v1/annotations/{pk}/", data=content | {"revision": revision})


class EditorPage:
    def __init__(self, page, site, pk, query=""):
        self.page, self.site, self.pk = page, site, pk
        page.goto(f"{site.url}/annotate/{pk}/{query}")
        expect(page.locator("#stage")).to_have_attribute("data-photo", str(pk))

    def press_keys(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def drag_mouse(self, start, end):
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=2)
        self.page.mouse.up()

    def locate_marker(self):
        """Returns the screen coordinates of the white marker's corners, measured from the canvas pixels."""
        return self.page.locator("canvas").evaluate(
            """canvas => {
                const {width, height} = canvas, {left, top} = canvas.getBoundingClientRect();
                const {data} = canvas.getContext("2d").getImageData(0, 0, width, height);
                let [x0, y0, x1, y1] = [width, height, 0, 0];
                for (let at = 0; at < width * height; at++) if (data[4 * at] > 127) {
                    const x = at % width, y = (at - x) / width;
                    x0 = Math.min(x0, x); y0 = Math.min(y0, y); x1 = Math.max(x1, x + 1); y1 = y + 1;
                }
                return [[left + x0, top + y0], [left + x1, top + y1]];
            }"""
        )

    def wait_for_saved_boxes(self):
        expect(self.page.locator("#save-state")).to_have_text("Saved")
        return [tuple(row["box"]) for row in get_document(self.site, self.pk)["boxes"]]


def upload_marker_photo(site, orientation=1):
    """Uploads a photo with a white marker, and saves empty labels to override any suggestions."""
    image = Image.new("RGB", PHOTO_SIZE, (0, 0, 4 * next(UNIQUE_IDS)))
    image.paste("white", MARKER_BOX)
    pk = upload_photo(site, photos.encode_with_orientation(image, orientation))
    save_as_other_user(site, pk)
    return pk


def create_dataset(site, photo_count):
    """Returns the ids of new marker photos, and the query that limits the queue to them."""
    dataset_ids = [request_json(site, "POST", "/api/v1/datasets/", data={"name": next(UNIQUE_IDS)})["id"] for _ in "ab"]
    request_json(site, "POST", f"/api/v1/datasets/{dataset_ids[0]}/gather/")
    photo_ids = [upload_marker_photo(site) for _ in range(photo_count)]
    request_json(site, "POST", f"/api/v1/datasets/{dataset_ids[1]}/gather/")
    return photo_ids, f"?dataset={dataset_ids[1]}"


@pytest.fixture
def editor(page, annotation_site):
    return EditorPage(page, annotation_site, upload_marker_photo(annotation_site))


@pytest.mark.parametrize("orientation", [1, 6])
def test_drawing_is_pixel_exact_at_each_zoom_level(page, annotation_site, orientation):
    editor, zooms = EditorPage(page, annotation_site, upload_marker_photo(annotation_site, orientation)), []
    for wheel_delta in (-450, -250, -400):
        page.mouse.move(*((a + b) / 2 for a, b in zip(*editor.locate_marker(), strict=True)))
        page.mouse.wheel(0, wheel_delta)
        expect(page.locator("canvas")).to_have_attribute("data-image-width", str(PHOTO_SIZE[0]))
        page.keyboard.down("Shift")
        editor.drag_mouse((300, 300), (313, 293))
        page.keyboard.up("Shift")
        zooms.append(int(page.locator("#zoom").inner_text().rstrip("%")))
        editor.press_keys("w", "2")
        editor.drag_mouse(*editor.locate_marker())
    assert editor.wait_for_saved_boxes() == [MARKER_BOX] * 3
    assert 100 < zooms[0] < zooms[1] < 400 < zooms[2]


def test_box_move_resize_and_undo(page, annotation_site):
    pk = upload_marker_photo(annotation_site)
    save_as_other_user(annotation_site, pk, MARKER_BOX)
    editor = EditorPage(page, annotation_site, pk)
    editor.press_keys("Tab", "z")
    expect(page.locator("canvas")).to_have_attribute("data-image-width", str(PHOTO_SIZE[0]))
    (x0, y0), (x1, y1) = editor.locate_marker()
    pixel = (x1 - x0) / 100
    editor.drag_mouse((x1, y1), (x1 + 10 * pixel, y1 + 5 * pixel))
    editor.drag_mouse((x0 + 50, y0 + 50), (x0 + 50 - 3 * pixel, y0 + 50))
    editor.press_keys("ArrowDown", "Shift+ArrowRight", "Alt+ArrowUp")
    assert editor.wait_for_saved_boxes() == [(907, 501, 1017, 545)]
    editor.press_keys("Delete")
    assert editor.wait_for_saved_boxes() == []
    editor.press_keys("Control+z", "Control+z")
    assert editor.wait_for_saved_boxes() == [(897, 500, 1007, 545)]
    editor.press_keys("Control+z", "Control+z", "Control+Shift+z")
    assert editor.wait_for_saved_boxes() == [(900, 500, 1010, 545)]


def test_space_verifies_and_drawn_plate_is_read(page, annotation_site):
    pk = upload_photo(annotation_site, photos.render_jpeg())
    suggested = get_document(annotation_site, pk)["boxes"]
    editor = EditorPage(page, annotation_site, pk)
    editor.press_keys("Space")
    assert editor.wait_for_saved_boxes() == [tuple(row["box"]) for row in suggested]
    assert get_document(annotation_site, pk)["state"] == "verified"

    editor = EditorPage(page, annotation_site, pk)
    rectangle = page.evaluate("document.querySelector('#stage .box.is-plate').getBoundingClientRect().toJSON()")
    editor.press_keys("Tab", "Delete")
    editor.drag_mouse(
        (rectangle["x"], rectangle["y"]), (rectangle["x"] + rectangle["width"], rectangle["y"] + rectangle["height"])
    )
    row = page.locator("#boxes li").last
    expect(row.get_by_label("Plate text")).to_have_value("BP1A1234")
    expect(row).to_contain_text("Private, Thimphu, Bhutan")
    servers.wait_until(lambda: row.locator("img").evaluate("image => image.naturalWidth > image.naturalHeight"))
    editor.press_keys("Enter")
    page.keyboard.type("wad 1/2")
    expect(row).to_contain_text("In no known format")
    editor.press_keys("Enter")
    editor.wait_for_saved_boxes()
    document = get_document(annotation_site, pk)
    assert (document["state"], document["boxes"][-1]["text"], document["boxes"][-1]["by"]) == (
        "draft",
        "WAD1/2",
        "annotator",
    )


def test_copy_from_previous_photo_and_verify_as_empty(page, annotation_site):
    (first, second), query = create_dataset(annotation_site, 2)
    save_as_other_user(annotation_site, first, MARKER_BOX)
    editor = EditorPage(page, annotation_site, first, query)
    editor.press_keys("ArrowRight")
    expect(page.locator("#stage")).to_have_attribute("data-photo", str(second))
    editor.pk = second
    editor.press_keys("c")
    assert editor.wait_for_saved_boxes() == [MARKER_BOX]
    editor.press_keys("Control+z")
    page.get_by_role("button", name="Verify as empty").click()
    assert (editor.wait_for_saved_boxes(), get_document(annotation_site, second)["state"]) == ([], "verified")


def test_pending_edits_survive_lost_responses_and_a_reload(editor, page):
    page.route(LABELS_URL, lambda route: (route.fetch(), route.abort()))
    editor.drag_mouse((400, 200), (500, 260))
    expect(page.locator("#save-state")).to_contain_text("kept in this browser: 1")
    page.unroute_all(behavior="wait")
    page.route(LABELS_URL, lambda route: route.abort() if route.request.method == "PATCH" else route.continue_())
    editor.drag_mouse((600, 200), (700, 260))
    page.reload()
    expect(page.locator("#boxes li")).to_have_count(2)
    page.unroute_all()
    assert len(editor.wait_for_saved_boxes()) == 2
    assert page.evaluate("localStorage.length") == 0


def test_remote_save_does_not_interrupt_typing_and_undo_preserves_it(page, annotation_site):
    pk = upload_marker_photo(annotation_site)
    save_as_other_user(annotation_site, pk, PLATE_ROW)
    editor = EditorPage(page, annotation_site, pk)
    editor.press_keys("Enter", "m", "h")
    editor.wait_for_saved_boxes()
    save_as_other_user(annotation_site, pk, (0, 0, 50, 50), PLATE_ROW | {"text": "MH"})
    expect(page.locator("#remote-change")).to_contain_text("administrator has just changed")
    page.keyboard.type(" 01 dx 27")
    editor.press_keys("Enter")

    def get_saved_labels():
        editor.wait_for_saved_boxes()
        document = get_document(annotation_site, pk)
        return document["state"], [row["text"] for row in document["boxes"]]

    assert get_saved_labels() == ("draft", ["", "MH01DX27"])
    editor.press_keys("Control+z")
    assert get_saved_labels() == ("draft", ["", "AB1"])
    editor.press_keys("Control+y", "ArrowUp", "Control+z")
    assert get_saved_labels() == ("draft", ["", "MH01DX27"])

    rows = get_document(annotation_site, pk)["boxes"]
    save_as_other_user(annotation_site, pk, *rows, (60, 0, 99, 50), state="verified")
    expect(page.locator("#photo-state")).to_have_text("Verified")
    for key in ("Control+y", "Control+z"):
        editor.press_keys(key)
        expect(page.locator("#remote-change")).to_contain_text("That step stays")
        assert get_saved_labels() == ("verified", ["", "MH01DX27", ""])


def test_typing_replaces_a_delayed_read_and_2_keeps_the_plate(editor, page, annotation_site):
    delayed_reads = []
    page.route("**/read/", lambda route: delayed_reads.append(route))
    for index, prefix in enumerate(["", "MH"]):
        with page.expect_request("**/read/"):
            editor.drag_mouse((200, 200 + 100 * index), (300, 260 + 100 * index))
        editor.press_keys("Enter", *prefix)
        with page.expect_request_finished(lambda request: request.url.endswith("/read/")):
            delayed_reads[index].fulfill(json={"text": "MH01DE2700"})
        expect(page.get_by_label("Plate text").nth(index)).to_have_value(prefix or "MH01DE2700")
        page.keyboard.type("MH01DE".removeprefix(prefix))
        editor.press_keys("Enter")
    editor.press_keys("2")
    editor.drag_mouse((150, 150), (400, 450))
    page.get_by_label("Vehicle type").last.select_option("bus")
    page.get_by_label("Vehicle colour").last.select_option("red")
    editor.wait_for_saved_boxes()
    rows = get_document(annotation_site, editor.pk)["boxes"]
    assert [(row["kind"], row["text"], row["vehicle_type"], row["vehicle_colour"]) for row in rows] == [
        *[("plate", "MH01DE", "", "")] * 2,
        ("vehicle", "", "bus", "red"),
    ]


def test_start_leases_photos_and_double_click_verifies_one(page, annotation_site):
    photo_ids, query = create_dataset(annotation_site, 3)
    other = annotation_site.sessions["administrator"].request.get(f"{annotation_site.url}/annotate/start/{query}")
    assert f"/annotate/{photo_ids[0]}/" in other.url
    page.goto(f"{annotation_site.url}/annotate/{query}")
    with page.expect_response(f"**/{photo_ids[2]}/preview.jpg"):
        page.get_by_role("link", name="Start").click()
    expect(page.locator("#stage")).to_have_attribute("data-photo", str(photo_ids[1]))
    page.locator("#verify").dblclick(delay=60)
    expect(page.locator("#stage")).to_have_attribute("data-photo", str(photo_ids[2]))
    expect(page.locator("#save-state")).to_have_text("Saved")
    assert [get_document(annotation_site, pk)["state"] for pk in photo_ids] == ["draft", "verified", "draft"]


def test_grid_verifies_visible_photos_and_undoes(page, annotation_site):
    photo_ids, query = create_dataset(annotation_site, 3)
    save_as_other_user(annotation_site, photo_ids[0], PLATE_ROW)
    page.set_viewport_size({"width": 390, "height": 520})  # the third photo is below the screen
    page.goto(f"{annotation_site.url}/annotate/grid/{query}")
    page.get_by_role("checkbox").nth(1).uncheck()
    page.get_by_label("Plate text").fill("cd 2")
    page.wait_for_timeout(700)  # MIN_VIEW_MS
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Undo the last 1")).to_be_visible()
    expect(page.get_by_role("checkbox")).to_have_value(str(photo_ids[2]))
    documents = [get_document(annotation_site, pk) for pk in photo_ids]
    assert ([item["state"] for item in documents], documents[0]["boxes"][0]["text"]) == (
        ["verified", "draft", "draft"],
        "CD2",
    )
    page.wait_for_load_state()
    page.keyboard.press("u")
    expect(page.get_by_role("checkbox")).to_have_count(2)
    assert get_document(annotation_site, photo_ids[0])["state"] == "draft"


def test_edits_of_two_offline_tabs_are_saved_only_by_their_author(editor, page, annotation_site):
    tabs = [editor, EditorPage(page.context.new_page(), annotation_site, editor.pk)]
    page.context.set_offline(True)
    for index, tab in enumerate(tabs):
        tab.drag_mouse((200 + 200 * index, 200), (300 + 200 * index, 260))
        expect(tab.page.locator("#save-state")).to_contain_text("kept in this browser")
    tabs[1].page.close()
    page.context.add_cookies(annotation_site.sessions["administrator"].cookies())
    page.context.set_offline(False)
    expect(page.locator("#save-state")).to_contain_text("Log in again as annotator")
    assert get_document(annotation_site, editor.pk)["boxes"] == []
    page.context.add_cookies(annotation_site.sessions["annotator"].cookies())
    page.reload()
    expect(page.locator("#boxes li")).to_have_count(2)
    editor.wait_for_saved_boxes()
    assert [row["by"] for row in get_document(annotation_site, editor.pk)["boxes"]] == ["annotator"] * 2


def test_conflict_stays_visible_and_an_erased_photo_leaves_nothing(page, annotation_site):
    pk, others = (
        upload_marker_photo(annotation_site),
        [PLATE_ROW | {"box": (0, y, 90, y + 30)} for y in range(0, 300, 50)],
    )
    save_as_other_user(annotation_site, pk, *others, PLATE_ROW)
    editor = EditorPage(page, annotation_site, pk)

    def type_offline(text):
        page.context.set_offline(True)
        page.get_by_label("Plate text").last.fill(text)
        page.locator("[name=boxed]").last.scroll_into_view_if_needed()

    for choice, remote_text, expected in [("Take theirs", "CD2", "CD2"), ("Keep mine", "EF3", "ERASE99")]:
        type_offline("ERASE99")
        save_as_other_user(annotation_site, pk, *others, PLATE_ROW | {"text": remote_text})
        page.context.set_offline(False)
        expect(page.locator("#conflict")).to_contain_text("administrator also changed this photo")
        expect(page.locator("#stage .remote-box")).to_have_count(1)
        for selector in ("#conflict", "#save-state"):
            expect(page.locator(selector)).to_be_in_viewport(ratio=0.99)
        page.get_by_role("button", name=choice).click()
        editor.wait_for_saved_boxes()
        assert get_document(annotation_site, pk)["boxes"][-1]["text"] == expected

    type_offline("ERASE990")
    session = annotation_site.sessions["administrator"]
    token = next(cookie["value"] for cookie in session.cookies() if cookie["name"] == "csrftoken")
    form = {"plate": "ERASE99", "erase": "", "csrfmiddlewaretoken": token}
    assert session.request.post(f"{annotation_site.url}/data/erase/", form=form).ok
    page.context.set_offline(False)
    expect(page.locator("#loading-message")).to_have_text("The photo is no longer on the site.")
    expect(page.locator("#save-state")).to_have_text("Saved")
    assert (page.evaluate("localStorage.length"), page.locator("#boxes li").count()) == (0, 0)


def test_two_clients_with_a_faulty_network_lose_no_edit(page, browser, annotation_site):
    """Each value that a client wrote is either stored, or was replaced by a user who saw it."""
    pk = upload_marker_photo(annotation_site)
    other_context = browser.new_context(storage_state=annotation_site.sessions["administrator"].storage_state())
    pages, script = [page, other_context.new_page()], Path(__file__).with_name("random_editor.js").read_text()
    pages[1].on("dialog", lambda dialog: dialog.accept())
    events = []
    for round_index in range(PROPERTY_ROUND_COUNT):
        for index, client in enumerate(pages):  # each reload discards everything but localStorage
            EditorPage(client, annotation_site, pk)
            options = {"seed": 2 * round_index + index + 1, "isLast": round_index == PROPERTY_ROUND_COUNT - 1}
            client.evaluate(f"options => {{ window.run = ({script})(options); }}", options)
        events += [event for client in pages for event in client.evaluate("window.run")]
    other_context.close()

    written, replaced = ({event["value"] for event in events if event["type"] == name} for name in ("write", "replace"))
    rows = get_document(annotation_site, pk)["boxes"]
    stored = {f"{row['id']} {value}" for row in rows for value in (row["text"], ",".join(map(str, row["box"])))}
    assert written - replaced <= stored <= written
    assert {"conflict", "dropRequest", "dropResponse", "delay", "undo"} <= {event["type"] for event in events}
    assert len(written - replaced) > 5


def test_touch_and_pen_input_zoom_and_draw(editor, page):
    device = page.context.new_cdp_session(page)

    def dispatch_touch(*steps):
        for kind, points in zip(["touchStart", "touchMove", "touchEnd"], [*steps, []], strict=True):
            touch_points = [{"x": x, "y": y, "id": index} for index, (x, y) in enumerate(points)]
            device.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": touch_points})

    (x, y), _ = editor.locate_marker()
    dispatch_touch([(x - 20, y), (x + 20, y)], [(x - 160, y), (x + 160, y)])
    expect(page.locator("canvas")).to_have_attribute("data-image-width", str(PHOTO_SIZE[0]))
    start, end = editor.locate_marker()
    page.get_by_role("button", name="New box").click()
    dispatch_touch([start], [end])
    editor.press_keys("w")
    for kind, (x, y) in (("mousePressed", start), ("mouseMoved", end), ("mouseReleased", end)):
        device.send("Input.dispatchMouseEvent", {"type": kind, "x": x, "y": y, "button": "left", "pointerType": "pen"})
    expect(page.locator("#boxes li")).to_have_count(2)
    assert editor.wait_for_saved_boxes() == [MARKER_BOX, MARKER_BOX]


def test_directory_import_with_mapping_and_export(page, annotation_site, tmp_path):
    (tmp_path / "Cards").mkdir()
    for name, content in {
        "a.jpg": make_jpeg(),
        "a.xml": make_voc_xml(("S7", 21, 41, 60, 60)).encode(),
        "b.txt": b"",
    }.items():
        (tmp_path / "Cards" / name).write_bytes(content)
    page.goto(f"{annotation_site.url}/datasets/")
    page.get_by_label("Choose a folder").set_input_files(tmp_path / "Cards")
    page.get_by_label("The labels are right").check()
    page.get_by_role("button", name="Import").click()
    expect(page.locator("main")).to_contain_text("b.txt")
    page.get_by_label("Class “S7” is").select_option("plate")
    page.get_by_role("button", name="Import again").click()
    expect(page.locator("main")).to_contain_text("Verified: 1")
    page.get_by_role("link", name="Open the dataset").click()
    expect(page.locator("main")).to_contain_text("A plate without its text")
    page.get_by_label("Format").select_option("coco")
    page.get_by_role("button", name="Export").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the zip").click()
    with zipfile.ZipFile(download.value.path()) as archive:
        splits = [json.loads(archive.read(f"annotations/instances_{split}.json")) for split in ("train", "val")]
    assert [row["bbox"] for split in splits for row in split["annotations"]] == [[20, 40, 40, 20]]

    page.goto(f"{annotation_site.url}/datasets/")
    download.value.save_as(tmp_path / "again.zip")
    page.get_by_label("Choose a zip").set_input_files(tmp_path / "again.zip")
    page.get_by_role("button", name="Import").click()
    expect(page.locator("main")).to_contain_text("Photos added: 0. Already here: 1.")


def test_training_video_becomes_a_dataset(page, annotation_site, idle_clip):
    page.goto(f"{annotation_site.url}/photos/")
    page.get_by_label("Choose photos").set_input_files(idle_clip)
    expect(page.get_by_alt_text("idle-00000.0s.jpg")).to_be_visible()
    assert request_json(annotation_site, "GET", "/api/v1/datasets/?name=idle")["results"][0]["photos"] == 1
