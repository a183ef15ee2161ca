"""Settings, from the environment. docs/settings.md lists the variables."""

import os
import re
from datetime import timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import django_stubs_ext
import environ
from django.core.exceptions import ImproperlyConfigured

from anpr_site.settings import s3_settings
from recognition.files import data_directory

django_stubs_ext.monkeypatch()  # lets annotations subscript Django's classes

os.umask(0o077)  # files are private to this user, whichever library creates them
DATA_DIR = data_directory.get_data_directory()
try:
    SECRET_KEY = data_directory.get_or_create_secret(DATA_DIR / data_directory.SECRET_KEY_FILE_NAME)
except OSError as error:
    raise ImproperlyConfigured(f"The data folder {DATA_DIR} cannot be used: {error}. Set ANPR_DATA_DIR.") from error

DEBUG = False
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *os.environ.get("ANPR_ALLOWED_HOSTS", "").replace(",", " ").split()]
SITE_URL = os.environ.get("ANPR_URL", "").rstrip("/").lower()
if SITE_URL:
    if not (_address := re.fullmatch(r"https?://([a-z0-9.-]+|\[[0-9a-f:]+\])(:\d+)?", SITE_URL)):
        raise ImproperlyConfigured("ANPR_URL must be like https://anpr.example.org, with no path.")
    ALLOWED_HOSTS.append(_address[1])
    CSRF_TRUSTED_ORIGINS = [SITE_URL]
BEHIND_TLS = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = SITE_URL.startswith("https:")
# Forwarded headers (scheme and client address) are trusted only from this peer.
TRUSTED_PROXY = os.environ.get("ANPR_TRUSTED_PROXY") or ("127.0.0.1" if BEHIND_TLS else None)
if BEHIND_TLS:
    SECURE_SSL_HOST = SITE_URL.removeprefix("https://")
    SECURE_REDIRECT_EXEMPT = ["^healthz$"]
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    # HSTS includeSubDomains and preload would affect hosts that the site does not control.
    SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]
TIME_ZONE = os.environ.get("ANPR_TIME_ZONE") or "Asia/Thimphu"
try:
    ZoneInfo(TIME_ZONE)
except (KeyError, ValueError, OSError) as error:
    raise ImproperlyConfigured(f"ANPR_TIME_ZONE is {TIME_ZONE!r}. Give a name such as Asia/Thimphu.") from error
LANGUAGE_CODE = "en-gb"

INSTALLED_APPS = [
    "anpr_site.cli",
    "recognition.accounts",
    "recognition",
    "recognition.webhooks",
    "annotation",
    "carpark",
    "anpr_site.maintenance",
    "django.contrib.admin.apps.SimpleAdminConfig",  # urls.py discovers the admin modules, so commands skip them
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "axes",
    "django_htmx",
    "drf_spectacular_sidecar",
    "rest_framework",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "csp.middleware.CSPMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "recognition.accounts.middleware.HtmxLoginRequiredMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "axes.middleware.AxesMiddleware",
]
ROOT_URLCONF = "anpr_site.urls"
WSGI_APPLICATION = "anpr_site.wsgi.application"

# A wheel has templates/ and static/ inside anpr_site; a checkout has them in the repository root.
_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_ASSETS_DIRECTORY = _PACKAGE_DIRECTORY if (_PACKAGE_DIRECTORY / "templates").is_dir() else _PACKAGE_DIRECTORY.parent
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_ASSETS_DIRECTORY / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": ["django.templatetags.i18n", "django.templatetags.static", "recognition.templatetags.plates"],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    }
]
STATIC_URL = "/static/"
STATICFILES_DIRS = [_ASSETS_DIRECTORY / "static"]
WHITENOISE_USE_FINDERS = True
MEDIA_ROOT = DATA_DIR / data_directory.MEDIA_DIRECTORY
BUCKET = s3_settings.parse_s3_options(os.environ)
_STORAGE_BACKEND = (
    "recognition.infrastructure.s3_storage.BucketStorage"
    if BUCKET
    else "recognition.infrastructure.storage.DurableStorage"
)
STORAGES = {
    "default": {"BACKEND": _STORAGE_BACKEND, "OPTIONS": BUCKET},
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
}

if _url := os.environ.get("DATABASE_URL"):
    if not _url.startswith(("postgres://", "postgresql://", "sqlite://")):
        raise ImproperlyConfigured("DATABASE_URL must start with postgres:// or sqlite://.")
    _database = environ.Env.db_url_config(_url)
else:
    _database = {"ENGINE": "django.db.backends.sqlite3", "NAME": DATA_DIR / "anpr.sqlite3"}
if "sqlite" in _database["ENGINE"]:
    _database["OPTIONS"] = {"init_command": "PRAGMA journal_mode=WAL", "transaction_mode": "IMMEDIATE", "timeout": 30}
else:
    _database["OPTIONS"] = {"connect_timeout": 5, **_database.get("OPTIONS", {})}
DATABASES = {"default": {**_database, "CONN_MAX_AGE": 600, "CONN_HEALTH_CHECKS": True}}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

REDIS_URL = os.environ.get("REDIS_URL", "")
if REDIS_URL and not REDIS_URL.startswith(("redis://", "rediss://")):
    raise ImproperlyConfigured("REDIS_URL must start with redis:// or rediss://.")

AUTH_USER_MODEL = "anpr_site.User"
AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword", "NumericPassword")
]
LOGIN_URL = LOGOUT_REDIRECT_URL = "login"
LOGIN_REDIRECT_URL = "home"
# Lockout is per username and address, so that failures from another address cannot lock out a guard.
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_FAILURE_LIMIT = 10
AXES_COOLOFF_TIME = timedelta(minutes=10)
AXES_RESET_ON_SUCCESS = True
AXES_LOCKOUT_TEMPLATE = "accounts/locked.html"
AXES_ENABLE_ADMIN = False
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'self'"],
        "base-uri": ["'none'"],
        "form-action": ["'self'"],
        "frame-ancestors": ["'none'"],
    }
}

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "recognition.accounts.api_access.KeyAuthentication",
        "rest_framework.authentication.SessionAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["recognition.accounts.api_access.RolePermission"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_PARSER_CLASSES": ["recognition.api.errors.DepthLimitedJsonParser"],
    "DEFAULT_THROTTLE_CLASSES": ["recognition.accounts.api_access.FixedWindowThrottle"],
    "DEFAULT_SCHEMA_CLASS": "recognition.api.schema.RoleAwareSchema",
    "EXCEPTION_HANDLER": "recognition.api.errors.handle_exception",
    "DEFAULT_METADATA_CLASS": None,
    "URL_FORMAT_OVERRIDE": None,
}
SPECTACULAR_SETTINGS = {
    "TITLE": "ANPR",
    "VERSION": "1",
    "SCHEMA_PATH_PREFIX": "(/api)?/v1",
    "COMPONENT_SPLIT_REQUEST": True,
    "SERVE_INCLUDE_SCHEMA": False,
    "POSTPROCESSING_HOOKS": [],  # enums stay inline, so they need no component names
    "ENUM_GENERATE_CHOICE_DESCRIPTION": False,
}
_rate = os.environ.get("ANPR_API_RATE_LIMIT") or "12000"  # approximately the throughput of two cores
if not re.fullmatch(r"[1-9][0-9]{0,8}", _rate):
    raise ImproperlyConfigured(f"ANPR_API_RATE_LIMIT is {_rate!r}. Give the requests a minute, such as 12000.")
API_RATE_LIMIT = int(_rate)
CACHES = {"default": {"BACKEND": "django.core.cache.backends.locmem.LocMemCache", "OPTIONS": {"MAX_ENTRIES": 10_000}}}
DATA_UPLOAD_MAX_MEMORY_SIZE = 16 * 2**20  # for non-file fields, which may hold a base64 photo

EMAIL_HOST, EMAIL_TIMEOUT = "", 10
if _url := os.environ.get("ANPR_EMAIL_URL"):
    if not re.fullmatch(r"smtp(\+tls|\+ssl)?://([^/?#]*@)?[^/?#@]+:\d{1,5}/?", _url):
        raise ImproperlyConfigured("ANPR_EMAIL_URL must be like smtp+tls://user:password@host:587.")
    globals().update(environ.Env.email_url_config(_url))
    DEFAULT_FROM_EMAIL = os.environ.get("ANPR_EMAIL_FROM", "")
    if "@" not in DEFAULT_FROM_EMAIL:
        raise ImproperlyConfigured("With ANPR_EMAIL_URL, set ANPR_EMAIL_FROM to the address that alerts come from.")

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(message)s", "datefmt": "%Y-%m-%d %H:%M:%S"}},
    "filters": {"outages": {"()": "recognition.infrastructure.outages.OutageLogFilter"}},
    "handlers": {"console": {"class": "logging.StreamHandler", "formatter": "plain", "filters": ["outages"]}},
    "root": {"handlers": ["console"], "level": "WARNING"},
    "loggers": {"django.request": {"level": "ERROR"}, "waitress.queue": {"level": "ERROR"}},
}
