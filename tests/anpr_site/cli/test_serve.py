"""The real server with real workers."""

import signal
import socket

import psutil
import pytest

from tests.support import photos
from tests.support.servers import find_inference_server, have_exited, wait_until


def test_serve_reads_photo_and_stops_workers_on_sigint(uninitialised_site):
    site = uninitialised_site.start_server().create_api_session()
    assert "reading on" in site.output
    assert site.wait_for_result(site.upload_photo(photos.render_jpeg()))["plates"][0]["text"] == "BP1A1234"
    assert site.api.get(f"{site.url}/healthz").json()["workers"] >= 1
    assert all(path.stat().st_mode & 0o077 == 0 for path in (site.directory / "data").rglob("*"))
    workers = site.list_workers()
    assert not any("torch" in part.path for process in workers for part in process.memory_maps())
    site.server.send_signal(signal.SIGINT)
    assert site.server.wait(30) == 0
    assert have_exited(workers)


@pytest.mark.parametrize("device", ["cpu-padded", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_shared_inference_server_restarts_after_kill(site, device):
    site.environment["ANPR_DEVICE"] = device
    site.start_server().create_api_session()
    assert f"reading on {device.upper()}" in site.output
    supervisor = psutil.Process(site.server.pid)
    response = site.api.post(f"{site.url}/v1/plate-reader/", files={"upload": photos.render_jpeg()})
    assert response.json()["results"][0]["plate"] == "bp1a1234"
    find_inference_server(supervisor).kill()
    assert site.wait_for_result(site.upload_photo(photos.render_jpeg("BP-1-A4321")))["plates"][0]["text"] == "BP1A4321"
    children = site.list_workers()
    site.server.send_signal(signal.SIGINT)
    assert site.server.wait(30) == 0
    assert have_exited(children)


def test_gate_queue_runs_while_background_worker_is_suspended(site):
    def count_queued_photos():
        return len(site.api.get(f"{site.url}/api/v1/photos/?status=queued").json()["results"])

    site.start_server("--workers", "1").create_api_session("administrator")
    [background] = [worker for worker in site.list_workers() if "background" in worker.cmdline()]
    background.suspend()
    try:
        site.run_command("import", photos.SAMPLES_DIRECTORY)
        assert site.wait_for_result(site.upload_photo(photos.render_jpeg()))["status"] == "done"
        assert count_queued_photos() == 3
    finally:
        background.resume()
    wait_until(lambda: count_queued_photos() == 0)


def test_wildcard_bind_allows_only_local_host_names(site):
    site.start_server("--host", "0.0.0.0", "--workers", "0").create_api_session()
    host, port = site.url.removeprefix("http://").split(":")
    for name, status in ((host, 200), (socket.gethostname(), 200), ("elsewhere.example", 400)):
        assert site.api.get(f"http://127.0.0.1:{port}/login/", headers={"Host": name}).status_code == status


@pytest.mark.parametrize(
    ("variable", "value"),
    [("ANPR_TIME_ZONE", "Thimphu"), ("DATABASE_URL", "mysql://x"), ("REDIS_URL", "localhost"), ("ANPR_DEVICE", "gpu")],
)
def test_invalid_setting_error_names_variable(site, variable, value):
    result = site.run_command("serve", "--port", "0", **{variable: value})
    assert result.returncode
    assert variable in result.stderr
    assert "Traceback" not in result.stderr


def test_port_in_use_reports_error(site):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert "Try another --port" in site.run_command("serve", "--port", listener.getsockname()[1]).stderr
