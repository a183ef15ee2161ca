import re
from itertools import product

import pytest
from django.core.management import call_command
from django.test import Client

from anpr_site.maintenance import first_run
from recognition.accounts.models import ApiKey, User
from recognition.accounts.roles import Role
from recognition.models import Camera
from recognition.templatetags.plates import get_crop_url
from tests.support.access import ADMINISTRATOR_FORM_DATA, iterate_url_paths
from tests.support.servers import PASSWORD

pytestmark = pytest.mark.django_db

ANONYMOUS, CAMERA_KEY = "stranger", "camera key"
API_ONLY_CALLERS = [f"{role} key" for role in Role if role != Role.ADMINISTRATOR] + [
    CAMERA_KEY
]  # on pages, only the administrator key is tested
CAMERA_ALLOWED_REQUESTS = {
    ("post", "/api/v1/photos/"), ("get", "/api/v1/photos/1/"), ("post", "/v1/plate-reader/"),
    ("post", "/v1/plate-reader"),
}  # fmt: skip
ADMINISTRATORS = {Role.ADMINISTRATOR}
ANNOTATORS, REVIEWERS = {Role.ANNOTATOR, *ADMINISTRATORS}, {Role.REVIEWER, *ADMINISTRATORS}
CASHIERS = {Role.CASHIER, *ADMINISTRATORS}
GUARDS = {Role.GUARD, *CASHIERS, *REVIEWERS}
VIEWERS, USERS = {Role.VIEWER, *GUARDS}, set(Role)
# (path pattern, roles that may read, roles that may write if different). The first match applies. Visibility of
# individual photos by role is tested separately.
ACCESS_RULES = [
    ("/healthz|/login/|/admin/login/|/setup/1/|/car-park/sign/1/", {ANONYMOUS, *USERS}),
    ("/admin/.*|/cameras/.+", ADMINISTRATORS),
    ("/photos/1/annotate/|/api/v1/annotations/from-gate/", REVIEWERS),
    ("/photos/samples/remove/", GUARDS),
    ("/history/1/(merge|split)/|/api/v1/entries/1/(merge|split)/", REVIEWERS),
    ("/|/password/|/(photos|readings)/.*|/api/v1/(schema/|readings/.*)?", USERS),
    ("/(annotate|datasets)/.*|/api/v1/(annotations|datasets|transfers)/.*", ANNOTATORS),
    ("/(review|register|lists)/.*|/history/entries.(csv|xlsx)", REVIEWERS),
    ("/api/v1/((register|lists)/.*|entries/export/|reviews/queue/)", REVIEWERS),
    (
        "/gate/.*|/inside/close/|/history/1/.+|/videos/(1/.+)?|/v1/plate-reader/?",
        GUARDS,
    ),
    ("/charts/|/inside/|/history/.*|/cameras/|/videos/1/|/api/v1/(cameras|plates)/.*", VIEWERS),
    ("/api/v1/photos/.*", USERS, GUARDS | ANNOTATORS),
    ("/api/v1/(entries|matches)/.*", VIEWERS, GUARDS),
    ("/api/v1/reviews/.*", VIEWERS, REVIEWERS),
    ("/api/v1/jobs/.*", USERS, ANNOTATORS),
    ("/car-park/.*|/api/v1/(payments|shifts|bills|charges|passes)/.*", CASHIERS),
    ("/api/v1/(tariffs|areas)/.*", VIEWERS, ADMINISTRATORS),
    ("/data/.*", ADMINISTRATORS),
    ("/api/v1/metrics/", VIEWERS),
]


def get_allowed_roles(path, method):
    rule = next((rule for rule in ACCESS_RULES if re.fullmatch(rule[0], path)), None)
    assert rule, f"ACCESS_RULES has no rule for {path}"
    return rule[1] if method == "get" else rule[-1]


def is_denied(response):
    return response.status_code in {401, 403} or (response.status_code == 302 and "/login/?next=" in response.url)


@pytest.mark.parametrize("caller", [ANONYMOUS, *Role, *(f"{role} key" for role in Role), CAMERA_KEY])
def test_every_route_enforces_access_rules(caller, client, log_in, db):
    role, paths, violations = caller.removesuffix(" key"), sorted(set(iterate_url_paths())), []
    if caller.endswith(" key"):
        details = {"camera": Camera.objects.get_or_create_by_name("North")} if caller == CAMERA_KEY else {"role": role}
        client = Client(headers={"Authorization": f"Token {ApiKey(name='key', **details).issue_secret()}"})
    elif caller != ANONYMOUS:
        log_in(role)
    for path, method in product(paths, ["get", "post", "put", "delete"]):
        is_api = re.match("/api/v1/.|/v1/", path)
        if path.endswith("/logout/") or not (is_api or (method != "delete" and caller not in API_ONLY_CALLERS)):
            continue
        is_allowed = (ANONYMOUS if caller.endswith(" key") and not is_api else role) in get_allowed_roles(path, method)
        if caller == CAMERA_KEY and is_api:
            is_allowed = (method, path) in CAMERA_ALLOWED_REQUESTS
        elif path.startswith("/v1/"):  # session authentication is not accepted here
            is_allowed = is_allowed and caller.endswith(" key")
        response = getattr(client, method)(path)
        if response.status_code == 405 or (is_allowed and path.startswith("/admin/") and response.status_code == 403):
            continue  # the method is unsupported, or the admin denies it to all users
        if response.status_code >= 500 or is_denied(response) == is_allowed:
            violations.append((method, path, response.status_code))
    assert not violations


@pytest.mark.parametrize(
    ("role", "visible_purposes"),
    [
        (Role.VIEWER, {"gate"}),
        (Role.GUARD, {"gate"}),
        (Role.REVIEWER, {"gate"}),
        (Role.ANNOTATOR, {"training"}),
        (Role.ADMINISTRATOR, {"gate", "training"}),
    ],
)
def test_photo_visibility_depends_on_role(log_in, read_photo, role, visible_purposes):
    client = log_in(role)
    for purpose in ("gate", "training"):
        photo = read_photo(purpose=purpose)
        page, api = f"/photos/{photo.pk}/", f"/api/v1/photos/{photo.pk}/"
        reading = photo.readings.get()
        explain = f"/readings/{reading.pk}/explain/"
        for path in (page, f"{page}preview.jpg", get_crop_url(reading), explain, api, f"{api}image/"):
            assert client.get(path).status_code == (200 if purpose in visible_purposes else 404)
        assert (page in client.get("/photos/", {"purpose": purpose}).text) == (purpose in visible_purposes)
    assert (page in client.get("/photos/").text) == (visible_purposes == {"training"})
    assert (client.get("/admin/").status_code == 200) == (role == Role.ADMINISTRATOR)


def test_setup_link_is_single_use(client):
    path = first_run.get_setup_path()
    assert client.post("/setup/guess/", ADMINISTRATOR_FORM_DATA).status_code == 404
    assert "too short" in client.post(path, ADMINISTRATOR_FORM_DATA | {"password1": "a", "password2": "a"}).text
    assert client.post(path, ADMINISTRATOR_FORM_DATA).status_code == 302
    assert User.objects.get().is_superuser
    User.objects.all().delete()
    assert client.post(path, ADMINISTRATOR_FORM_DATA).status_code == 404


def test_repeated_login_failures_lock_account(client):
    User.objects.create_user("guard", password=PASSWORD)
    for _ in range(10):
        client.post("/login/", {"username": "guard", "password": "wrong"})
    assert client.post("/login/", {"username": "guard", "password": PASSWORD}).status_code == 429


def test_htmx_request_refreshes_after_session_expiry(client):
    assert client.get("/photos/", headers={"HX-Request": "true"})["HX-Refresh"] == "true"


def test_administrator_creates_user_and_api_key(log_in):
    client = log_in()
    client.post("/admin/anpr_site/user/add/", ADMINISTRATOR_FORM_DATA | {"username": "clerk", "role": "reviewer"})
    clerk = User.objects.get(username="clerk")
    assert (clerk.role, clerk.is_staff, clerk.check_password(PASSWORD)) == ("reviewer", False, True)
    key = {"name": "gate", "role": "guard", "is_active": "on"}
    page = client.post("/admin/anpr_site/apikey/add/", key, follow=True).text
    assert ApiKey.objects.get().digest == ApiKey.compute_digest(re.search(r"once: (\w+)", page)[1])


def test_every_admin_changelist_renders(log_in, read_photo):
    read_photo()
    client = log_in()
    lists = set(re.findall(r'href="(/admin/\w+/\w+/)"', client.get("/admin/").text))
    assert {client.get(path, follow=True).status_code for path in lists} == {200}


def test_migrations_match_models():
    call_command("makemigrations", check=True, dry_run=True)
