from io import BytesIO

from django.core.files.uploadedfile import SimpleUploadedFile
from PIL import Image

from carpark.models import Area, CarParkSettings, Charge, Tariff
from recognition.accounts.models import AuditRecord
from recognition.entries import observations
from recognition.models import Camera, Entry, SiteSettings
from recognition.webhooks.models import Delivery
from tests.support.readings import CAR_PLATE, OTHER_PLATE

TARIFF = {"name": "Cars", "free_minutes": 10, "period_minutes": 30, "period_price": "10", "daily_cap": "100"}


def test_tariffs_are_made_and_quoted_while_the_car_park_is_invisible(create_api_client, log_in, record_reading):
    api, client = create_api_client("administrator"), log_in()
    path = f"tariffs/{api.send_request('tariffs/', 201, **TARIFF)['id']}/"
    stay = {"entered_at": "2027-01-01T23:50:00+06:00", "exited_at": "2027-01-02T00:51"}
    assert api.get_json(f"{path}quote/", **stay) == {"amount": "30.00", "currency": "BTN"}
    for exited_at in ("2027-01-01", "9000-01-01", "tomorrow", ""):
        assert [*api.get_json(f"{path}quote/", 400, **stay | {"exited_at": exited_at})] == ["exited_at"]
    invalid = {
        "period_minutes": 0,
        "period_price": "-1",
        "daily_cap": 0,
        "night_price": 5,
        "holiday_price": 5,
        "toll": 5,
    }
    for name, value in invalid.items():
        assert [*api.send_request(path, 400, "patch", **{name: value})] == [name]
    api.send_request(path, 200, "patch", holidays=["2027-01-02"], holiday_price="1.25")
    assert api.get_json(f"{path}quote/", **stay)["amount"] == "12.50"
    assert AuditRecord.objects.filter(action="car_park").count() == 2

    record_reading(CAR_PLATE), record_reading(CAR_PLATE, 3600, "Out")
    assert (Charge.objects.count(), {*Entry.objects.values_list("reason", flat=True)}) == (0, {"not_listed"})
    api.send_request("shifts/", 400)
    assert client.get("/car-park/").status_code == 404
    pages = "/history/", "/admin/", "/admin/anpr_site/user/add/", "/admin/webhooks/webhook/add/"
    words = "/car-park/", "Tariffs", "Cashier", "closed shifts"
    assert not any(word in client.get(page).text for page, word in zip(pages, words, strict=True))

    settings_path = "/admin/recognition/sitesettings/1/change/"
    form = client.get(settings_path).context["adminform"].form
    fields = {field.name: field.value() for field in form if field.value() not in (None, False)}
    assert client.post(settings_path, fields | {"has_car_park": "on", "spot_check_percent": 0}).status_code == 302
    assert all(word in client.get(page).text for page, word in zip(pages, words, strict=True))
    observations.add_note(Entry.objects.get(direction="out").pk, "An exit before the switch owes nothing", client.user)
    assert not Charge.objects.exists()


def test_administrator_sets_holidays_and_qr_image(log_in, tariff):
    client, image = log_in(), BytesIO()
    fields = TARIFF | {"holiday_price": "5"}
    assert "2027-01-31" in client.post("/admin/carpark/tariff/add/", fields | {"holidays": "01/02/2027"}).text
    client.post("/admin/carpark/tariff/add/", fields | {"holidays": "2027-12-17,\n2027-02-21"})
    assert Tariff.objects.latest("id").holidays == ["2027-02-21", "2027-12-17"]
    Image.new("L", (1200, 1200)).save(image, "JPEG")
    old_token = CarParkSettings.get_current().sign_token
    fields = {"currency": "INR", "grace_minutes": 5, "renews_token": "on"}
    upload = SimpleUploadedFile("qr.jpg", image.getvalue())
    assert client.post("/admin/carpark/carparksettings/1/change/", fields | {"qr_upload": upload}).status_code == 302
    assert Image.open(BytesIO(client.get("/car-park/qr.png").content)).size == (1000, 1000)
    assert client.get(f"/car-park/sign/{old_token}/").status_code == 404


def test_full_area_asks_the_guard_and_shows_on_the_sign(record_passage, client, reviewer_user):
    Area.objects.create(name="Cars", capacity=1, vehicle_type="car")
    Area.objects.create(name="Roof", capacity=7).cameras.add(Camera.objects.create(name="Ramp"))
    sign_path = f"/car-park/sign/{CarParkSettings.get_current().sign_token}/"
    assert record_passage("In", 30, "BP1A7777", vehicle_type="two_wheeler").reason == "car_park"
    assert [record_passage("In", 20).reason, record_passage("In", 10, OTHER_PLATE).reason] == ["car_park", "full"]
    sign = client.get(sign_path).text
    assert ("FULL" in sign, ">7<" in sign, "BP" in sign) == (True, True, False)
    observations.close_visits(Entry.objects.all(), reviewer_user)
    published = [(row.event, row.data["area"]["free"]) for row in Delivery.objects.order_by("pk")]
    assert published == [("area.full", 0), ("area.available", 1)]
    SiteSettings.objects.update(has_car_park=False)
    assert client.get(sign_path).status_code == 404
