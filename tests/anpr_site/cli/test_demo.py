from tests.support.servers import wait_until


def test_demo_processes_traffic_in_separate_data_directory(uninitialised_site):
    site = uninitialised_site
    site.start_server(command="demo")
    data = site.directory / "data"
    assert [path.name for path in data.iterdir()] == ["demo"]
    site.environment |= {"ANPR_DATA_DIR": str(data / "demo"), "DATABASE_URL": "", "REDIS_URL": ""}
    site.create_api_session("cashier")

    def list_entries(**filters):
        return site.api.get(f"{site.url}/api/v1/entries/", params=filters).json()["results"]

    watched = wait_until(lambda: list_entries(list="Stop and check"), timeout_seconds=300)  # the last photo
    assert watched[0]["matches"][0]["kind"] == "watch"
    charges = site.api.get(f"{site.url}/api/v1/charges/").json()["results"]
    assert {charge["due"] == "0.00" for charge in charges} == {True, False}
    staff = list_entries(list="Staff")
    assert any(entry["stay_seconds"] for entry in staff)
    assert len({entry["at"][:10] for entry in staff}) > 1
