from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from tests.support import photos
from tests.support.servers import PASSWORD


def test_cashier_works_a_shift_by_keyboard(page, site):
    site.run_python(
        "SiteSettings.objects.update_or_create(pk=1, defaults={'has_car_park': True});"
        "Tariff.objects.create(name='Cars', period_price=10, daily_cap=200);"
        "Camera.objects.bulk_create(Camera(name=name, direction=name.lower()) for name in ['In', 'Out']);"
        f"User.objects.create_user('cashier', password={PASSWORD!r}, role='cashier')"
    )
    site.start_server().create_api_session()
    entered_at = (datetime.now(UTC) - timedelta(minutes=95)).isoformat()
    site.upload_photo(photos.render_jpeg(), camera="In", captured_at=entered_at)
    site.api.post(f"{site.url}/api/v1/entries/", json={"plate": "BT2B5678", "camera": "In", "at": entered_at})
    page.add_init_script("window.print = () => (document.title = 'Printed')")
    site.log_in(page, "cashier")
    page.get_by_role("link", name="Car park").click()
    page.get_by_label("Cash in the drawer").fill("500")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Cash in the drawer")).to_be_hidden()

    site.upload_photo(photos.render_jpeg(seed=4), camera="Out")
    expect(page.locator(".amount-due")).to_have_text("Nu 40.00")
    expect(page.locator(".photo-pair .scene")).to_have_count(2)
    page.keyboard.press("p")
    expect(page).to_have_title("Printed")
    expect(page.locator(".decision")).to_have_text("Allowed Paid or waived")
    page.emulate_media(media="print")
    expect(page.locator(".receipt")).to_be_visible()
    expect(page.locator(".bill")).to_be_hidden()
    page.emulate_media(media="screen")

    site.api.post(f"{site.url}/api/v1/entries/", json={"plate": "BT2B5679", "camera": "Out"})
    expect(page.locator(".amount-due")).to_have_text("Nu 200.00")
    page.get_by_role("button", name="Yes, it is BT-2-B5678").click()
    expect(page.locator(".amount-due")).to_have_text("Nu 40.00")
    page.wait_for_load_state()
    page.keyboard.press("b")
    expect(page.get_by_label("Reference")).to_be_focused()
    page.keyboard.type("J-17\n")
    expect(page.get_by_text("Receipt 2 is saved")).to_be_visible()

    page.get_by_role("link", name="Shifts").click()
    page.get_by_role("link", name="Count and close").click()
    page.get_by_label("Cash counted").fill("535")
    page.keyboard.press("Enter")
    expect(page.locator("dt:text('Difference') + dd")).to_have_text("-Nu 5.00")
