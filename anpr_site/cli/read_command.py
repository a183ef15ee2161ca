"""`anpr read`: reads plates from files and directories, and prints a table or JSON lines."""

import argparse
import json
import os
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import BrokenExecutor
from pathlib import Path

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table
from rich.text import Text

from anpr_site.cli.file_reading import ReadOptions, ResultRow, read_files
from recognition.catalog import selection
from recognition.catalog.methods import METHODS_BY_ROLE
from recognition.engine.image import PHOTO_SUFFIXES
from recognition.engine.model_directory import EngineError
from recognition.files import data_directory
from recognition.files.printable_text import replace_unprintable_characters
from recognition.video.limits import VIDEO_SUFFIXES as VIDEO_SUFFIXES


def _parse_positive_integer(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError("give a whole number of 1 or more")
    return int(text)


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="anpr read", description="Reads the number plates in photos and videos.")
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a file, or a folder with its subfolders")
    parser.add_argument("--json", action="store_true", help="print one JSON line for each photo")
    parser.add_argument(
        "--threads", type=_parse_positive_integer, metavar="N", help="CPU cores to use (default: automatic)"
    )
    parser.add_argument(
        "--regions", metavar="CODES", help="the expected plate formats, such as bt,in or any (default: the site's)"
    )
    for role, methods in METHODS_BY_ROLE.items():
        parser.add_argument(f"--{role}", choices=methods, default="", help="default: the one that the site uses")
    return parser


def _list_files(path: Path) -> tuple[list[Path], list[Path]]:
    """Returns the files to read and those skipped. A directory without photos is returned itself, to be reported."""
    if not path.is_dir():
        return [path], []
    readable: list[Path] = []
    skipped: list[Path] = []
    for child in sorted(path.rglob("*")):
        if not child.is_dir():
            # "._x.jpg" is the metadata that macOS leaves beside a photo.
            is_readable = child.suffix.lower() in PHOTO_SUFFIXES | VIDEO_SUFFIXES and not child.name.startswith("._")
            (readable if is_readable else skipped).append(child)
    return readable or [path], skipped


def _format_vehicle(colour: str | None, vehicle_type: str | None) -> str:
    return " ".join(filter(None, (colour, vehicle_type))).replace("_", "-")


def _format_table_rows(row: ResultRow) -> Iterator[tuple[str, ...]]:
    for plate in row.get("plates", []):
        registration = ", ".join(filter(None, (plate["ownership"], plate["region"])))
        note = f"review: {plate['doubt'].replace('_', ' ')}" if plate["doubt"] else ""
        if "seconds" in plate:
            note = f"at {plate['seconds']:.1f} s  {note}"
        vehicle = _format_vehicle(plate["vehicle_colour"], plate["vehicle_type"])
        yield plate["display"] or "?", f"{plate['confidence']:.0%}", registration, vehicle, note
    if "error" in row:
        yield "", "", "", "", row["error"]
    elif not row["plates"]:
        vehicles = ", ".join(filter(None, (_format_vehicle(item["colour"], item["type"]) for item in row["vehicles"])))
        yield "", "", "", vehicles, "review: vehicle with no plate" if row["vehicles"] else "no vehicle or plate"


def _build_table(rows: Iterable[ResultRow]) -> Table:
    table = Table(box=None, pad_edge=False)
    table.add_column("Photo", overflow="fold")
    table.add_column("Plate", no_wrap=True, style="bold")
    table.add_column("Confidence", justify="right", no_wrap=True)
    table.add_column("Registration")
    table.add_column("Vehicle")
    table.add_column("Note", style="yellow")
    for row in rows:
        name = replace_unprintable_characters(row["file"])
        for line in _format_table_rows(row):
            table.add_row(*map(Text, (name, *line)))
            name = ""
    return table


def main(arguments: list[str]) -> int:
    """Returns the exit status: 0, 1 if a file failed, 2 for an engine error, or 130 after SIGINT."""
    parser = _build_parser()
    options = parser.parse_args(arguments)
    error_console = Console(stderr=True, markup=False, highlight=False)
    models_directory = data_directory.get_data_directory() / data_directory.MEDIA_DIRECTORY / selection.MODELS_DIRECTORY
    try:
        selection.resolve_regions(models_directory, selection.read_selection(models_directory), options.regions)
    except ValueError as error:
        parser.error(f"argument --regions: {error}")
    paths: list[Path] = []
    for readable, skipped in map(_list_files, options.paths):
        paths += readable
        for path in skipped:
            print(
                f"Skipped {replace_unprintable_characters(str(path))}: not a photo or video file name.",
                file=sys.stderr,
            )
    read_options = ReadOptions(models_directory, options.threads, options.detector, options.reader, options.regions)
    is_quiet = len(paths) == 1 or not error_console.is_terminal or (options.json and sys.stdout.isatty())
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    rows, has_errors = [], False
    try:
        with (
            read_files(paths, read_options) as (device, results),
            Progress(
                *columns, console=error_console, transient=True, redirect_stdout=False, disable=is_quiet
            ) as progress,
        ):
            error_console.print(f"Reading on {device}.", style="dim")
            for row in progress.track(results, len(paths), description="Reading"):
                has_errors |= "error" in row
                if options.json:
                    print(json.dumps(row), flush=True)
                else:
                    rows.append(row)
    except EngineError as error:
        error_console.print(str(error))
        return 2
    except BrokenExecutor:
        error_console.print("A reading process ended unexpectedly. If it ran out of memory, set a lower --threads.")
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as with `| head`; without the redirect, the flush at exit would raise again
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    finally:
        if rows:
            Console(width=None if sys.stdout.isatty() else 400).print(_build_table(rows))
    return int(has_errors)
