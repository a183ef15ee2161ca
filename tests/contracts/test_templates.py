"""Templates render a missing attribute as an empty string, so these tests record every lookup that fails."""

import re
from types import SimpleNamespace

import pytest
from django.contrib import admin
from django.contrib.staticfiles import finders
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import InterfaceError, transaction
from django.http import QueryDict
from django.template.base import Node, Template, Variable, VariableDoesNotExist
from django.templatetags.i18n import BlockTranslateNode
from django.test import Client, RequestFactory
from django.urls import get_resolver

from tests.contracts.sample_site import (
    REPOSITORY_ROOT,
    WATCHED_PLATE,
    call_api,
    get_rows,
    post_form,
    update_row,
    upload_photo,
)

TEMPLATE_DIRECTORY = REPOSITORY_ROOT / "templates"
TEMPLATE_PATHS = sorted(path for path in TEMPLATE_DIRECTORY.rglob("*") if path.is_file())
# Variables that some callers omit. Rename one here when it is renamed in its template.
OPTIONAL_VARIABLES = {
    "is_selectable", "is_file_unavailable", "job", "messages", "readings", "text", "worker_count",
    "user.is_authenticated", "report.kept", "report.unknown", "counts.audit", "counts.deliveries", "counts.photos",
}  # fmt: skip
# The optional variables that no page of the sample site sets. Every other one must resolve at least once.
UNUSED_VARIABLES = {
    "is_file_unavailable", "counts.audit", "counts.deliveries",
}  # fmt: skip
PAGE_PATHS = [
    "/", "/charts/", "/photos/", "/cameras/", "/cameras/new/", "/gate/", "/gate/?camera=In", "/gate/type/",
    "/gate/alerts/", "/gate/?camera=Missing",
    "/inside/", "/history/", "/history/daily/", "/history/?plate=BP1A1284", "/review/", "/review/grid/", "/register/",
    "/register/new/", "/lists/", "/register/import/", "/annotate/", "/datasets/", "/datasets/all/", "/admin/",
    "/admin/models/", "/admin/models/reread/", "/data/", "/data/erase/", "/password/", "/api/v1/",
    "/history/plates/BT2B5678/", "/history/plates/BP1A1234/",
]  # fmt: skip
ROW_PAGES = {
    "recognition.Photo": "/photos/{}/",
    "recognition.Entry": "/history/{}/",
    "recognition.Video": "/videos/{}/",
    "recognition.Camera": "/cameras/{}/",
    "recognition.Registration": "/register/{}/",
    "recognition.PlateList": "/lists/{}/",
    "annotation.Dataset": "/datasets/{}/",
    "annotation.Transfer": "/datasets/transfers/{}/",
    "annotation.TrainingRun": "/admin/models/runs/{}/",
}


@pytest.fixture
def recorder(monkeypatch):
    """Records the rendered templates, and each (template, variable) that resolves or fails in the project's own."""
    recorder = SimpleNamespace(rendered=set(), resolved=set(), failed=set())
    origins = []
    render_template, render_node = Template._render, Node.render_annotated
    resolve_lookup, render_translation = Variable._resolve_lookup, BlockTranslateNode.render

    def record_lookup(results, variable):
        if origins and origins[-1].name.startswith(str(TEMPLATE_DIRECTORY)):
            results.add((origins[-1].template_name, variable))

    def record_template(template, context):
        recorder.rendered.add(template.origin.name)
        return render_template(template, context)

    def record_node(node, context):
        origins.append(node.origin)
        try:
            return render_node(node, context)
        finally:
            origins.pop()

    def record_variable(variable, context):
        try:
            value = resolve_lookup(variable, context)
        except VariableDoesNotExist as error:
            key, owner = error.params  # null relations, query parameters and indexes of empty lists may be missing
            if owner not in (None, "") and not isinstance(owner, QueryDict) and not key.isdecimal():
                record_lookup(recorder.failed, variable.var)
            raise
        record_lookup(recorder.resolved, variable.var)
        return value

    def record_translation(node, context, nested=False):  # blocktranslate reads the context without a Variable
        for name in node.render_token_list([*node.singular, *(node.plural or [])])[1]:
            if name not in context and name not in {*node.extra_context, node.countervar}:
                record_lookup(recorder.failed, name)
        return render_translation(node, context, nested)

    monkeypatch.setattr(Template, "_render", record_template)
    monkeypatch.setattr(Node, "render_annotated", record_node)
    monkeypatch.setattr(Variable, "_resolve_lookup", record_variable)
    monkeypatch.setattr(BlockTranslateNode, "render", record_translation)
    return recorder


@pytest.fixture
def empty_site_pages(recorder, internals, create_client, settings, tmp_path):
    """Renders the pages of a site without rows, and the error pages."""
    settings.DATA_DIR, settings.AXES_FAILURE_LIMIT = tmp_path, 2
    savepoint = transaction.savepoint()
    get_pages(Client(), [internals.get_setup_path(), "/login/"])
    login_statuses = [Client().post("/login/", {"username": "a", "password": "b"}).status_code for _ in range(2)]
    assert login_statuses == [200, 429]
    assert Client(enforce_csrf_checks=True).post("/login/").status_code == 403
    viewer = create_client("viewer")
    assert [viewer.get(path).status_code for path in ("/data/", "/missing/")] == [403, 404]
    assert viewer.get("/", headers={"Host": "invalid host"}).status_code == 400
    for error, expected_status in [(ValueError(), 500), (InterfaceError(), 503)]:
        try:
            raise error
        except (ValueError, InterfaceError):
            assert get_resolver().resolve_error_handler(500)(RequestFactory().get("/")).status_code == expected_status
    get_pages(viewer, ["/", "/photos/", "/history/", "/inside/", "/cameras/"])
    transaction.savepoint_rollback(savepoint)


def get_pages(client, paths, **headers):
    for path in paths:
        assert client.get(path, headers=headers, follow=True).status_code == 200, path


def list_row_pages():
    return [route.format(row["id"]) for label, route in ROW_PAGES.items() for row in get_rows(label)]


def render_admin_pages(client):
    for model in admin.site._registry:
        path = f"/admin/{model._meta.app_label}/{model._meta.model_name}/"
        get_pages(client, [path])
        if row := model._base_manager.first():
            get_pages(client, [f"{path}{row.pk}/change/"])


def render_form_results(site, internals):
    client = site.client
    register_files = [b"plate,owner,valid until\nBP7A7777,A,01/02/2099\nBP1A1234,B,\n", b"plate,colour\n???,red\n"]
    for content in [*register_files, b"plate,category,owner\nBlock 2\nBP1A1234,Bus,B\n"]:
        get_pages(client, [post_form(client, "/register/import/", {"file": SimpleUploadedFile("a.csv", content)})])
    get_pages(client, [f"/history/{get_rows('recognition.Entry')[0]['id']}/correct/"])
    for path in ("/register/new/", "/gate/type/", "/cameras/new/", "/lists/", "/password/"):
        assert client.post(path, {"invalid": "form"}).status_code == 200
    post_form(client, site.preview_path, {})
    post_form(client, "/admin/models/reread/", {"since": "2099-01-01"})
    call_api(client, "transfers/export/", {"format": "yolo"})
    photo_id = upload_photo(client, internals.render_jpeg("BP-1-A1234", 4), camera="Out")
    transfer_id = get_rows("annotation.Transfer")[-1]["id"]
    get_pages(client, [f"/photos/{photo_id}/", f"/datasets/transfers/{transfer_id}/", "/photos/", "/admin/models/"])
    internals.run_queued_jobs()
    get_pages(client, ["/data/"])
    assert client.post("/data/erase/", {"plate": WATCHED_PLATE}).status_code == 200
    client.post("/data/erase/", {"plate": "BT2B5678", "erase": "", "reason": "Requested"})
    assert client.post("/data/erase/", {"plate": "BT2B5678"}).status_code == 200


def render_car_park_pages(client):
    update_row("recognition.SiteSettings", 1, has_car_park=True)
    get_pages(client, ["/car-park/", "/car-park/shifts/", "/car-park/passes/", "/car-park/balances/?overpaid"])
    call_api(client, "tariffs/", {"name": "All", "period_price": "10", "pass_price": "500"})
    call_api(client, "areas/", {"name": "Level 1", "capacity": 5})
    shift_id = call_api(client, "shifts/")["id"]
    call_api(client, "passes/", {"plate": "BP9A9999", "method": "cash", "amount": "500"})
    exit_id = call_api(client, "entries/", {"plate": "BP4D4445", "camera": "Out"})["id"]
    get_pages(client, ["/car-park/", f"/car-park/bills/{exit_id}/", "/car-park/balances/", "/car-park/?plate=4"])
    desk_path = post_form(client, f"/car-park/bills/{exit_id}/", {"method": "cash", "amount": "10"})
    call_api(client, f"shifts/{shift_id}/close/", {"counted_cash": "500"})
    paths = [f"receipts/{row['id']}/" for row in get_rows("carpark.Payment")]
    paths += ["passes/?text=BP9A9999&month_count=1", "shifts/", f"shifts/{shift_id}/"]
    paths += [f"sign/{get_rows('carpark.CarParkSettings')[0]['sign_token']}/"]
    get_pages(client, [desk_path, *(f"/car-park/{path}" for path in paths)])


def test_every_template_renders_without_a_failed_lookup(
    recorder, empty_site_pages, sample_site, internals, settings, mailoutbox
):
    client = sample_site.client
    settings.EMAIL_HOST, settings.SITE_URL = "localhost", "http://testserver"  # the test backend opens no connection
    internals.send_deliveries()
    assert "BP-1-A1234" in mailoutbox[0].subject
    get_pages(client, [*PAGE_PATHS, *list_row_pages(), sample_site.preview_path])
    get_pages(client, ["/", "/gate/", "/history/", "/datasets/all/", "/photos/"], HX_Request="true")
    get_pages(client, [f"/readings/{sample_site.reading_id}/explain/", f"/review/{sample_site.reading_id}/"])
    get_pages(client, [f"/annotate/{sample_site.training_photo_id}/"])
    get_pages(client, ["/annotate/grid/", "/admin/models/reader/errors/"])
    get_pages(client, [post_form(client, "/admin/models/reader/errors/", {})])
    internals.run_queued_jobs()
    get_pages(client, ["/admin/models/reader/errors/"])
    render_car_park_pages(client)
    render_admin_pages(client)
    render_form_results(sample_site, internals)

    assert [path for path in TEMPLATE_PATHS if str(path) not in recorder.rendered] == []
    unexpected_lookups = sorted(lookup for lookup in recorder.failed if lookup[1] not in OPTIONAL_VARIABLES)
    assert not unexpected_lookups, f"Failed (template, variable) lookups: {unexpected_lookups}"
    unresolved_variables = {variable for _template, variable in recorder.failed - recorder.resolved}
    assert unresolved_variables <= UNUSED_VARIABLES, f"Never resolved: {sorted(unresolved_variables)}"


def find_in_templates(pattern):
    return {name for path in TEMPLATE_PATHS for name in re.findall(pattern, path.read_text())}


def test_url_names_resolve():
    names = find_in_templates(r"""{% url ['"]([^'"]+)""")
    assert len(names) > 40
    for name in names:
        *namespaces, view_name = name.split(":")
        resolver = get_resolver()
        for namespace in namespaces:
            resolver = resolver.namespace_dict[namespace][1]
        assert view_name in resolver.reverse_dict, name


def test_static_files_exist():
    names = find_in_templates(r"""{% static ['"]([^'"]+)""")
    assert len(names) > 10
    assert [name for name in names if not finders.find(name)] == []
