"""Commands import only the libraries that they use."""

from django.contrib import admin
from django.urls import get_resolver

from tests.support import servers

DEFERRED_MODULES = {
    "av", "boto3", "celery", "drf_spectacular", "kombu", "onnxruntime", "openpyxl", "psycopg", "redis",
    "rest_framework.serializers", "scipy", "sqlalchemy", "xlsxwriter",
}  # fmt: skip


def test_commands_defer_heavy_imports(tmp_path):
    site = servers.Site(tmp_path, {"DATABASE_URL": "", "REDIS_URL": ""})
    assert site.run_command("key", "first").returncode == 0  # creates the database and the broker
    module_names = site.run_python(
        "import sys; from django.core.management import call_command, load_command_class\n"
        "call_command('key', 'second')\n"
        "for name in 'backup doctor evaluate export import restore train worker'.split():\n"
        "    load_command_class('anpr_site.cli', name)\n"
        "print(*sys.modules)"
    ).split()
    assert "anpr_site.maintenance.backup" in module_names
    assert DEFERRED_MODULES & set(module_names) == set()


def test_admin_discovered_by_urls_passes_system_checks():
    """`anpr check` may run the admin's checks before urls.py has registered any model."""
    assert get_resolver().url_patterns
    assert len(admin.site._registry) > 10
    assert admin.site.check(None) == []
