from django.contrib import admin
from django.contrib.auth import views as auth
from django.urls import include, path, reverse_lazy

from annotation.api import urls as annotation_api
from anpr_site.maintenance import first_run
from carpark.api import urls as carpark_api
from recognition.api import plate_reader
from recognition.api import urls as recognition_api
from recognition.web import health

admin.autodiscover()

handler500 = health.handle_server_error
handler404 = "recognition.api.errors.handle_not_found"
api_patterns = recognition_api.urlpatterns + annotation_api.urlpatterns + carpark_api.urlpatterns
urlpatterns = [
    path("", include("recognition.urls")),
    path("api/v1/", include((api_patterns, "api"))),
    *plate_reader.urlpatterns,
    path("", include("annotation.urls")),
    path("car-park/", include("carpark.urls")),
    path("", include("anpr_site.maintenance.urls")),
    path("healthz", health.check_health, name="healthz"),
    path("setup/<str:token>/", first_run.create_first_administrator, name="setup"),
    path(
        "login/",
        auth.LoginView.as_view(
            template_name="accounts/login.html", extra_context={"has_administrator": first_run.has_administrator}
        ),
        name="login",
    ),
    path("logout/", auth.LogoutView.as_view(), name="logout"),
    path(
        "password/",
        auth.PasswordChangeView.as_view(template_name="accounts/password.html", success_url=reverse_lazy("home")),
        name="password",
    ),
    path("admin/", admin.site.urls),
]
