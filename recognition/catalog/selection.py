"""Loads the engine that a site has selected. The selection is a file, so that `anpr read` needs no database."""

import json
import logging
import time
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from recognition.catalog.methods import CLASSIFIER_ROLE, DETECTOR_ROLE, NEURAL_METHOD, READER_ROLE, Method, get_method
from recognition.engine.model_directory import EngineError, verify_checksums
from recognition.engine.pipeline import Engine
from recognition.engine.regions import (
    DEFAULT_REGIONS,
    SITE_REGIONS_DIRECTORY,
    Regions,
    SiteRegions,
    load_site_regions,
    parse_regions,
)

MODELS_DIRECTORY, SELECTION_FILE = "models", "in-use.json"  # a subdirectory of the media root, and a file in it
LOAD_RETRY_SECONDS = 10  # after a model failed to load, because its files may have been restored

logger = logging.getLogger(__name__)


class ModelSelection(TypedDict):
    methods: dict[str, str]  # by role
    versions: dict[str, str]  # by kind; a kind that is not here uses the shipped model
    regions: NotRequired[list[str]]  # the expected region codes; DEFAULT_REGIONS when absent
    region_files: NotRequired[dict[str, str]]  # the TOML text of the site's own expected regions, by code


def read_selection(models_directory: Path) -> ModelSelection:
    """Returns the stored selection, or an empty one if the file is missing or invalid."""
    try:
        return json.loads((models_directory / SELECTION_FILE).read_bytes())
    except (OSError, ValueError):  # a configured site rewrites the file at start-up
        return {"methods": {}, "versions": {}}


def load_region_files(models_directory: Path, selection: ModelSelection) -> SiteRegions:
    """Loads the site's own region files into this process. `models_directory` is DATA_DIRECTORY/media/models."""
    return load_site_regions(models_directory.parent.parent / SITE_REGIONS_DIRECTORY, selection.get("region_files"))


@lru_cache(maxsize=32)
def _warn_once(message: str) -> None:
    logger.warning("%s", message)


def resolve_regions(
    models_directory: Path, selection: ModelSelection, regions: str | Iterable[str] | None = None
) -> Regions:
    """Returns `regions` parsed, or the site's when it is None. Raises ValueError only for a code in `regions`."""
    for error in load_region_files(models_directory, selection).errors:
        _warn_once(error)
    return tuple(selection.get("regions", DEFAULT_REGIONS)) if regions is None else parse_regions(regions)


def get_site_model_directory(models_directory: Path, method: Method, selection: ModelSelection) -> Path | None:
    """Returns the directory of the site's active model for `method`, or None if it has none."""
    version = method.training and selection["versions"].get(method.training.kind)
    return models_directory / version if version else None


@lru_cache(maxsize=8)
def load_method(method: Method, site_directory: Path | None, threads: int | None) -> Any:
    """Loads the model in `site_directory`, or else the shipped one. Raises EngineError if it is missing or corrupt."""
    if directory := site_directory or method.shipped_directory:
        try:
            verify_checksums(directory)
        except EngineError as error:
            if not site_directory:
                raise EngineError(f"The shipped {method.role} cannot be used. {error} Install it again.") from error
            raise EngineError(f"The model {site_directory.name} cannot be used. {error}") from error
    elif method.training:
        raise EngineError(f"No {method.name} model ships. Train one with `anpr train {method.training.kind}`.")
    return method.load_model(directory, threads)


@lru_cache(maxsize=8)
def _load_with_fallback(method: Method, site_directory: Path | None, threads: int | None, _period: float) -> Any:
    """Falls back to the shipped neural model. `_period` is part of the cache key, and so expires the result."""
    try:
        return load_method(method, site_directory, threads)
    except EngineError as error:
        shipped = load_method(get_method(method.role, NEURAL_METHOD), None, threads)
        logger.warning("%s The shipped %s stands in for it.", error, method.role)
        return shipped


def load_engine(
    models_directory: Path,
    threads: int | None,
    detector: str = "",
    reader: str = "",
    regions: str | Iterable[str] | None = None,
) -> Engine:
    """Returns the selected engine. Models are cached, so this may be called for each photo.

    A method named by `detector` or `reader` has no fallback, and raises EngineError if it cannot be loaded. `regions`
    overrides the site's expected regions, and raises ValueError for an unknown code.
    """
    selection = read_selection(models_directory)
    expected_regions = resolve_regions(models_directory, selection, regions)

    def load_model_for_role(role: str, requested_name: str) -> Any:
        method = get_method(role, requested_name or selection["methods"].get(role, NEURAL_METHOD))
        arguments = method, get_site_model_directory(models_directory, method, selection), threads
        return (
            load_method(*arguments)
            if requested_name
            else _load_with_fallback(*arguments, time.monotonic() // LOAD_RETRY_SECONDS)
        )

    return Engine(
        load_model_for_role(DETECTOR_ROLE, detector),
        load_model_for_role(READER_ROLE, reader),
        expected_regions,
        load_model_for_role(CLASSIFIER_ROLE, ""),
    )
