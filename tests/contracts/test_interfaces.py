import json
import re
import shutil
from importlib.util import find_spec
from io import StringIO
from pkgutil import resolve_name

import pytest
from django.core.management import CommandError, get_commands, load_command_class

from tests.contracts.sample_site import REPOSITORY_ROOT, call_api, describe_json, get_rows, run_cli

COMMANDS = ["serve", "import", "export", "train", "evaluate", "worker", "key", "doctor", "backup", "restore", "demo"]
SOURCE_PACKAGES = ["anpr_site", "annotation", "carpark", "recognition"]
DOTTED_PATH = r"""["']((?:anpr_site|annotation|recognition)(?:\.\w+)+(?::\w+)?)["']"""


def read_sources():
    return "\n".join(path.read_text() for name in SOURCE_PACKAGES for path in (REPOSITORY_ROOT / name).rglob("*.py"))


DATABASE_INTEGER_LIMITS = 2**15 - 1, 2**31 - 1, 2**63 - 1  # these differ between SQLite and Postgres


def remove_descriptions(value):
    if isinstance(value, list):
        return [*map(remove_descriptions, value)]
    if not isinstance(value, dict):
        return value
    if value.get("maximum") in DATABASE_INTEGER_LIMITS:
        value = {key: child for key, child in value.items() if key not in {"format", "maximum"}}
    return {
        key: remove_descriptions(child)
        for key, child in value.items()
        if not (key in {"description", "summary", "title"} and isinstance(child, str))
    }


def test_command_options(assert_snapshot):
    actual = {}
    for name in COMMANDS:
        actions = load_command_class(get_commands()[name], name).create_parser("anpr", name)._actions
        positionals = [action for action in actions if not action.option_strings]
        named_actions = {option: action for action in actions for option in action.option_strings}
        actual[name] = {
            option: {"nargs": action.nargs} | {str(choice): True for choice in action.choices or []}
            for option, action in [*enumerate(positionals), *named_actions.items()]
            if action.dest not in {"help", "version", "verbosity", "settings", "pythonpath", "traceback"}
            and "color" not in action.dest
        }
        actual[name] = {str(option): value for option, value in actual[name].items()} | {"exists": True}
    assert_snapshot("commands", actual)


def test_read_options_and_json_output(internals, tmp_path, assert_snapshot):
    (tmp_path / "car.jpg").write_bytes(internals.render_jpeg("BP-1-A1234"))
    options = ["--json", "--threads", 1, "--detector", "neural", "--reader", "neural", "--regions", "bt"]
    row = json.loads(run_cli("read", tmp_path / "car.jpg", *options, data_directory=tmp_path))
    assert row["plates"][0]["text"] == "BP1A1234"
    assert_snapshot("read_output", describe_json(row))


def test_doctor_and_evaluate_json_output(sample_site, internals, settings, assert_snapshot):
    scorecard = json.loads(internals.run_command("evaluate", "--dataset", "From review", "--json"))
    stdout = StringIO()
    shutil.rmtree(settings.MEDIA_ROOT / "photos")
    with pytest.raises(CommandError):
        internals.run_command("doctor", "--json", stdout=stdout)
    findings = [*map(json.loads, stdout.getvalue().splitlines())]
    assert {tuple(finding) for finding in findings} == {("check", "level", "text")}
    assert {finding["level"] for finding in findings} == {"ok", "warning", "fault"}
    checks = {finding["check"]: True for finding in findings}
    assert_snapshot("command_output", {"doctor": checks, "evaluate": describe_json(scorecard)})


def test_environment_variables(assert_snapshot):
    names = re.findall(r"""["']((?:ANPR|AWS)_[A-Z0-9_]+|DATABASE_URL|REDIS_URL)["']""", read_sources())
    assert_snapshot("environment", dict.fromkeys(names, True))


def test_openapi_schema(internals, create_client, assert_snapshot):
    response = create_client("viewer").get("/api/v1/schema/", headers={"Accept": "application/json"})
    schema = remove_descriptions(json.loads(response.content))
    for operations in schema["paths"].values():
        for operation in operations.values():  # keyed by name, so that a parameter can be added
            if parameters := operation.pop("parameters", None):
                operation["parameters"] = {parameter.pop("name"): parameter for parameter in parameters}
    components = {**schema["components"]["schemas"], **schema["components"]["securitySchemes"]}
    assert_snapshot("openapi", schema["paths"] | components)


def test_response_keys(sample_site, assert_snapshot):
    client, photo_id = sample_site.client, sample_site.training_photo_id
    names = "photos readings reviews reviews/queue entries matches lists register cameras annotations datasets jobs"
    actual = {name: describe_json(call_api(client, f"{name}/", method="get")) for name in names.split()}
    for transfer in call_api(client, "transfers/", method="get")["results"]:
        actual[transfer["kind"]] = describe_json(transfer)
    for name in ("versions", "suggestions"):
        actual[name] = describe_json(call_api(client, f"annotations/{photo_id}/{name}/", method="get"))
    dataset_id = get_rows("annotation.Dataset")[0]["id"]
    actual["health"] = describe_json(call_api(client, f"datasets/{dataset_id}/health/", method="get"))
    actual["healthz"] = describe_json(client.get("/healthz").json())
    actual["entries.csv"] = client.get("/history/entries.csv").getvalue().decode("utf-8-sig").splitlines()[0]
    assert_snapshot("responses", actual)


def test_metrics(sample_site, assert_snapshot):
    text = sample_site.client.get("/api/v1/metrics/").text
    actual = dict(re.findall(r"^# TYPE (\S+) (\S+)", text, re.MULTILINE))
    assert_snapshot("metrics", actual | dict.fromkeys(re.findall(r"^\w+{.*}", text, re.MULTILINE), "sample"))


def test_dotted_paths_in_settings_resolve(settings):
    values = repr([getattr(settings, name) for name in dir(settings) if name.isupper() and name != "AUTH_USER_MODEL"])
    source = "".join(
        path.read_text() for path in (REPOSITORY_ROOT / "anpr_site").rglob("*.py") if "settings" in str(path)
    )
    paths = set(re.findall(DOTTED_PATH, values + source)) - {settings.AUTH_USER_MODEL}
    assert len(paths) > 10
    for path in paths:
        assert resolve_name(path), path


def test_dotted_paths_in_the_catalog_resolve(internals):
    paths = set(re.findall(DOTTED_PATH, internals.catalog_path.read_text()))
    assert len(paths) >= 7
    for path in paths:
        assert callable(resolve_name(path)), path


def test_celery_names(internals):
    internals.celery_app.loader.import_default_modules()
    assert {"read_photo", "run_job"} <= set(internals.celery_app.tasks)
    assert {"recognition", "training_photos", "datasets", "training", "light_training"} <= set(internals.queue_names)


def test_documented_modules_are_executable():
    documents = [REPOSITORY_ROOT / "README.md", *(REPOSITORY_ROOT / "docs").glob("*.md")]
    text = "\n".join(path.read_text() for path in documents) + read_sources()
    modules = set(re.findall(r"python -m ((?:anpr_site|annotation|recognition|tests)(?:\.\w+)*)", text))
    benchmarks = "accuracy cameras history integrations keeping limits methods pages retraining site soak"
    modules |= {"recognition.training", "recognition.methods.thesis.training"}
    for module in modules | {f"tests.benchmarks.{name}" for name in benchmarks.split()}:
        spec = find_spec(module)
        assert spec, module
        assert not spec.submodule_search_locations or find_spec(f"{module}.__main__"), module


@pytest.mark.parametrize(
    "path",
    [
        "engine/regions/bhutan.toml",
        "engine/regions/india.toml",
        "engine/weights/detector/manifest.json",
        "engine/weights/reader/manifest.json",
        "methods/thesis/model/manifest.json",
    ],
)
def test_documented_files_exist(path):
    assert (REPOSITORY_ROOT / "recognition" / path).is_file()
