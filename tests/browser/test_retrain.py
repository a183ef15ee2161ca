import json
import re
from itertools import count

import psutil
from playwright.sync_api import expect

from tests.support import models, photos, servers
from tests.support.training_data import write_labelled_directory


def test_retraining_resumes_after_kill_and_rolls_back(site, page, tmp_path):
    """Accuracy after a short run depends on the machine, so the new model is activated manually."""
    directory = write_labelled_directory(tmp_path / "labelled", range(39))
    photos.render_car("BP-3-D9021").save(directory / "unlabelled.jpg")
    assert site.run_command("import", directory, "--verified").returncode == 0
    baseline_directory = models.make_reader_model(tmp_path / "baseline", suppressed_characters="P")
    baseline = site.run_python(
        "from pathlib import Path; from recognition import registry\n"
        f"version = registry.register_model(Path({str(baseline_directory)!r}), '')\n"
        "registry.activate_model('reader', version); print(version)\n"
        "SiteSettings.objects.update(approve_models=True)"
    )
    site.start_server().create_api_session().add_user("administrator")
    site.log_in(page, "administrator")
    reader = page.get_by_role("region", name="Reader", exact=True)

    seeds = count()

    def get_worker_reader_version():
        """Reads a photo on the worker, which is never restarted, and returns the reader's version."""
        photo = site.wait_for_result(site.upload_photo(photos.render_jpeg(seed=next(seeds))))
        page.goto(f"{site.url}/photos/{photo['id']}/")
        return re.search(r"reader-\w+", page.content())[0]

    page.goto(f"{site.url}/admin/models/")
    expect(reader).to_contain_text("It needs 40 different plates with their text, and has 39.")
    page.goto(f"{site.url}/annotate/40/")
    page.get_by_role("textbox", name="Plate text").fill("BP3D9021")
    page.keyboard.press("Enter")
    with page.expect_response(lambda response: '"verified"' in (response.request.post_data or "")):
        page.get_by_role("button", name="Verify").first.click()

    page.goto(f"{site.url}/admin/models/")
    reader.get_by_label("Minutes").fill("0.15")
    reader.get_by_role("button", name="Retrain").click()
    servers.wait_until(lambda: list(site.directory.rglob("checkpoint.safetensors")))
    expect(page.get_by_role("status")).to_contain_text("minute left")
    descendants = psutil.Process(site.server.pid).children(recursive=True)
    trainer, *loaders = (process for process in descendants if "recognition.training.retrain" in process.cmdline())
    trainer.kill()
    servers.wait_until(lambda: servers.have_exited(loaders))
    expect(page.get_by_role("link", name="Download")).to_be_visible(timeout=400_000)
    expect(page.locator("pre")).to_contain_text("Going on from step")
    expect(page.locator("polyline")).to_have_count(2)
    page.get_by_role("button", name="Put it live").click()
    page.goto(f"{site.url}/admin/models/")
    new_version = re.search(r"Live: (\S+),", reader.inner_text())[1]
    assert new_version != baseline
    assert get_worker_reader_version() == new_version

    def roll_back_and_read():
        page.goto(f"{site.url}/admin/models/")
        reader.get_by_role("button", name="Roll back").click()
        expect(reader).not_to_contain_text(f"Live: {new_version}")
        return json.loads(site.run_command("read", "--json", directory / "unlabelled.jpg").stdout)["plates"]

    baseline_results = roll_back_and_read()
    assert get_worker_reader_version() == baseline
    assert roll_back_and_read() != baseline_results
    expect(reader).to_contain_text("as shipped")
