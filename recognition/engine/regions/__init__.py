"""Plate formats, one TOML file for each country. They re-rank and describe reads; they never force one."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from pathlib import Path

from recognition.engine.regions.files import Country, parse_country

Regions = tuple[str, ...]  # region codes

ANY_CODE = "any"
ANY_REGION: Regions = (ANY_CODE,)
DEFAULT_REGIONS: Regions = ("bt", "in")
EXPECTED_REGION_ODDS = 10  # of a complete plate of an expected region, against any other text of the same weight
SITE_REGIONS_DIRECTORY = "regions"  # in the data directory


@dataclass(frozen=True)
class PlateDescription:
    """The attributes that follow from a plate's text. Only `display` is set for a text in no known format."""

    display: str
    country: str = ""
    region: str = ""
    ownership: str = ""
    colours: str = ""
    weight: float = 1.0  # prior odds against a text in no known format
    region_codes: Regions = ()  # of every country that has a matching format
    has_short_serial: bool = False


@dataclass(frozen=True)
class SiteRegions:
    """A site's own region files."""

    sources: dict[str, str] = field(default_factory=dict)  # the TOML text of each valid file, by region code
    errors: list[str] = field(default_factory=list)  # one for each invalid file, with its path and the cause


_site_countries: dict[str, Country] = {}  # by region code; process-wide, as a process serves one site


@cache
def _load_shipped_countries() -> dict[str, Country]:
    paths = sorted(Path(__file__).parent.glob("*.toml"))
    return {path.stem: parse_country(path.read_text(encoding="utf-8")) for path in paths}


def get_countries() -> dict[str, Country]:
    """The shipped countries by file stem, followed by the site's own by region code."""
    return _load_shipped_countries() | _site_countries


def _parse_site_country(source: str, used_codes: Iterable[str] = ()) -> Country:
    country = parse_country(source)
    if country.code in {*used_codes, *(shipped.code for shipped in _load_shipped_countries().values())}:
        raise ValueError(f"another region file already has the code {country.code!r}")
    return country


def load_site_regions(directory: Path, stored_sources: Mapping[str, str] | None = None) -> SiteRegions:
    """Replaces this process's site regions with the files in `directory`. An invalid file is skipped, never raised.

    `stored_sources` holds TOML texts by region code, and supplies each code that has no valid file in `directory`.
    """
    global _site_countries
    site_regions = SiteRegions()
    for path in sorted(directory.glob("[!.]*.toml")):
        try:
            source = path.read_text(encoding="utf-8-sig")
            site_regions.sources[_parse_site_country(source, site_regions.sources).code] = source
        except (OSError, ValueError) as error:
            site_regions.errors.append(f"The region file {path} is ignored: {error}.")
    for code, source in (stored_sources or {}).items():
        try:
            site_regions.sources.setdefault(_parse_site_country(source).code, source)
        except ValueError as error:
            site_regions.errors.append(f"The stored region file for {code!r} is ignored: {error}.")
    _site_countries = {code: parse_country(source) for code, source in site_regions.sources.items()}
    return site_regions


def get_region_names() -> dict[str, str]:
    """The name of each known country, by region code."""
    return {country.code: country.name for country in get_countries().values()}


def parse_regions(value: str | Iterable[str]) -> Regions:
    """Parses "bt,in", "any" or an iterable of codes. Raises ValueError for an unknown code, or for no code."""
    items = [value] if isinstance(value, str) else value
    codes = dict.fromkeys(code for item in items for code in str(item).lower().replace(",", " ").split())
    known_codes = [*get_region_names(), ANY_CODE]
    hint = f"The known codes are {', '.join(known_codes)}."
    if not codes:
        raise ValueError(f"No region code was given. {hint}")
    for code in codes:
        if code not in known_codes:
            raise ValueError(f"Unknown region code {code!r}. {hint}")
    return ANY_REGION if ANY_CODE in codes else tuple(codes)


def _match_countries(text: str, regions: Regions) -> Iterator[PlateDescription]:
    """Yields the first matching format of each country in `regions`."""
    for country in get_countries().values():
        if country.code not in regions and ANY_CODE not in regions:
            continue
        for plate_format in country.formats:
            if match := plate_format.pattern.fullmatch(text):
                groups = match.groupdict("")
                yield PlateDescription(
                    plate_format.display.format(**groups),
                    country.name,
                    country.areas.get(groups.get("area", ""), ""),
                    plate_format.ownership,
                    plate_format.colours,
                    plate_format.weight,
                    (country.code,),
                    plate_format.short_serial,
                )
                break


def describe_plate(text: str, regions: Regions = ANY_REGION) -> PlateDescription:
    """A text that matches several countries in `regions` names them all, and keeps the attributes that they share."""
    first, *others = [*_match_countries(text, regions)] or [PlateDescription(text)]
    for other in others:
        first = replace(
            first,
            country=f"{first.country} or {other.country}",
            region=first.region if first.region == other.region else "",
            ownership=first.ownership if first.ownership == other.ownership else "",
            colours=first.colours if first.colours == other.colours else "",
            weight=max(first.weight, other.weight),
            region_codes=first.region_codes + other.region_codes,
            has_short_serial=first.has_short_serial and other.has_short_serial,
        )
    return first


def is_expected(text: str, regions: Regions) -> bool:
    """Whether `text` is a complete plate of `regions`. Every text is, if they include ANY_CODE."""
    if ANY_CODE in regions:
        return True
    description = describe_plate(text, regions)
    return bool(description.country) and not description.has_short_serial


def compute_prior_odds(text: str, regions: Regions) -> float:
    """Returns how many times likelier `text` is, at a site that expects `regions`, than a text in no known format."""
    is_preferred = ANY_CODE not in regions and is_expected(text, regions)
    return describe_plate(text).weight * (EXPECTED_REGION_ODDS if is_preferred else 1)


@lru_cache(maxsize=8)
def _compile_prefix_test(patterns: tuple[str, ...]) -> Callable[[str], bool]:
    import regex  # `re` has no partial matching; a process that meets no doubtful plate does not pay for the import

    compiled = [regex.compile(pattern, regex.ASCII) for pattern in patterns]
    return lru_cache(maxsize=2**14)(lambda text: any(pattern.fullmatch(text, partial=True) for pattern in compiled))


def build_prefix_test(regions: Regions) -> Callable[[str], bool]:
    """Returns a function that tells whether a text is the start of a complete plate of `regions`."""
    formats = (form for country in get_countries().values() if country.code in regions for form in country.formats)
    return _compile_prefix_test(tuple(form.pattern.pattern for form in formats if not form.short_serial))


def compute_completion_weight(text: str, digits: str) -> float:
    """Returns the highest format weight of `text` followed by a non-empty prefix of `digits`."""
    return max(describe_plate(text + digits[:count]).weight for count in range(1, len(digits) + 1))
