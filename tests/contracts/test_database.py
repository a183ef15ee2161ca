from io import StringIO

from django.apps import apps
from django.core.management import call_command
from django.db import connection
from django.db.migrations.loader import MigrationLoader

APP_LABELS = ["anpr_site", "recognition", "webhooks", "annotation", "carpark", "keeping"]


def describe_field(field):
    target = field.related_model._meta.label if field.is_relation else ""
    description = " ".join(filter(None, [field.get_internal_type(), target, "null" if field.null else ""]))
    choices = {str(value): True for value, _label in field.flatchoices}
    return {"type": description, "choices": choices} if choices else {"type": description}


def test_models_tables_columns_and_choices(assert_snapshot):
    models = [model for label in APP_LABELS for model in apps.get_app_config(label).get_models(True)]
    layout = {
        model._meta.label: {
            "table": model._meta.db_table,
            "columns": {field.column: describe_field(field) for field in model._meta.concrete_fields},
        }
        for model in models
    }
    assert_snapshot("database", layout)


def test_migrations_import_and_match_the_models(db):
    stdout = StringIO()
    call_command("makemigrations", "--dry-run", "--no-input", stdout=stdout)
    assert stdout.getvalue().strip() == "No changes detected"


def test_released_migrations_keep_their_names(db):

    expected = {*((label, "0001_initial") for label in APP_LABELS), ("anpr_site", "0002_initial")}
    assert expected <= set(MigrationLoader(connection).disk_migrations)
