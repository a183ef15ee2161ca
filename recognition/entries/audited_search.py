"""Entry searches and exports that write an audit record."""

from django.core.exceptions import ValidationError
from django.http import FileResponse, StreamingHttpResponse
from django.utils import timezone
from django.utils.http import content_disposition_header
from django.utils.translation import gettext as _

from recognition.accounts import audit
from recognition.accounts.models import User
from recognition.entries import export
from recognition.entries.search import EntrySearchForm, SearchPage


def _format_search_terms(search: EntrySearchForm) -> str:
    """Formats the filters for the audit log: times as entered, and the plate normalised so that it is searchable."""
    raw_times = {name: search[name].data for name in ("since", "until")}
    return audit.format_fields(search.cleaned_data | raw_times | {"before": None}) or "all"


def record_search(search: EntrySearchForm, user: User) -> None:
    audit.record_action(user, audit.Action.SEARCH, f"Entries: {_format_search_terms(search)}")


def search_entries(search: EntrySearchForm, user: User) -> SearchPage:
    record_search(search, user)
    return search.get_page()


def export_entries(search: EntrySearchForm, extension: str, user: User) -> StreamingHttpResponse:
    """Returns a "csv" or "xlsx" download. Raises ValidationError if "xlsx" would exceed MAX_EXCEL_ROWS."""
    entries, _is_near = search.find_entries()
    if extension == "xlsx" and not export.is_within_excel_limit(entries):
        limit = f"{export.MAX_EXCEL_ROWS:,}"
        raise ValidationError(_("An Excel export holds up to %s entries. Narrow the search, or take CSV.") % limit)
    audit.record_action(user, audit.Action.EXPORT, f"Entries as {extension}: {_format_search_terms(search)}")
    name = f"entries-{timezone.localdate()}.{extension}"
    if extension == "xlsx":
        return FileResponse(export.write_excel_file(entries), as_attachment=True, filename=name)
    headers = {"Content-Disposition": content_disposition_header(True, name)}
    return StreamingHttpResponse(export.iter_csv_chunks(entries), "text/csv; charset=utf-8", headers=headers)
