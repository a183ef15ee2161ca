"""Erasing one plate: deletes its records and photos, and redacts its text from all other records."""

from collections import Counter
from dataclasses import dataclass

from django.contrib.admin.models import LogEntry
from django.db import transaction
from django.db.models import Model, Q, QuerySet
from django.utils.crypto import salted_hmac
from django.utils.translation import gettext as _

from annotation.models import HeldOutFailure, Label, TrainingRun, Transfer, Version
from annotation.retraining.run_execution import get_gallery_image_path
from anpr_site.maintenance import inventory
from anpr_site.maintenance.inventory import split_into_batches
from anpr_site.maintenance.plate_references import PlateMatcher
from carpark.models import Payment
from recognition.accounts import audit
from recognition.accounts.models import AuditRecord, User
from recognition.entries import grouping
from recognition.infrastructure import locks
from recognition.infrastructure.storage import site_storage
from recognition.models import (
    Entry,
    Feed,
    Job,
    ListedPlate,
    Match,
    Observation,
    PendingImport,
    Photo,
    Reading,
    Registration,
    SeenPlate,
    Sighting,
    SiteSettings,
    Verdict,
    Video,
)
from recognition.plate_text import compute_plate_key
from recognition.webhooks import events
from recognition.webhooks.models import Delivery

REDACTION_TEXT = "[erased]"
# (model, fields, replacement) for each field that may contain the plate. Plate text fields are cleared.
REDACTED_FIELDS: list[tuple[type[Model], list[str], str]] = [
    (Reading, ["raw_text", "model_text", "candidates", "earlier_reads"], ""),
    (Version, ["marks"], ""),
    (HeldOutFailure, ["label_text", "model_text"], ""),
    (Feed, ["standing"], ""),
    (Entry, ["typed_text"], ""),
    (Sighting, ["read_key", "watched_keys"], ""),
    (Observation, ["note", "details"], REDACTION_TEXT),
    (Entry, ["note"], REDACTION_TEXT),
    (Match, ["note"], REDACTION_TEXT),
    (ListedPlate, ["note"], REDACTION_TEXT),
    (Registration, ["owner"], REDACTION_TEXT),
    (Payment, ["reference", "reason"], REDACTION_TEXT),
    (Photo, ["name", "error"], REDACTION_TEXT),
    (Video, ["name"], REDACTION_TEXT),
    (Job, ["error"], REDACTION_TEXT),
    (Delivery, ["data", "outcome"], REDACTION_TEXT),
    (TrainingRun, ["log"], REDACTION_TEXT),
    (AuditRecord, ["details"], REDACTION_TEXT),
    (LogEntry, ["object_repr", "change_message"], REDACTION_TEXT),
]


class ErasureBlockedError(Exception):
    """A conflicting operation is running. The message is shown to the user."""


def compute_plate_fingerprint(key: str) -> str:
    """Returns an HMAC of `key`, so that the audit log can identify an erased plate without storing its text."""
    return salted_hmac("erased plate", key).hexdigest()[:16]


def find_previous_erasures(key: str) -> QuerySet[AuditRecord]:
    records = AuditRecord.objects.filter(action=audit.Action.DELETION, details__contains=compute_plate_fingerprint(key))
    return records.select_related("user").order_by("at")


@dataclass
class PlateRecords:
    """The rows and photos that belong to one plate key."""

    key: str
    hashes: set[str]  # SHA-256 of each photo that shows the plate
    ids: dict[type[Model], set[int]]

    @classmethod
    def collect_for_plate(cls, key: str) -> "PlateRecords":
        matcher, entries = PlateMatcher(key), Entry.objects.filter(key=key)
        # A reading whose verdict has a different text belongs to another vehicle.
        unreviewed_readings = matcher.find_matching_rows(
            Reading.objects.filter(verdict=None).only("photo_id", "model_text"), "model_text"
        )
        verdicts = [
            item
            for item in matcher.find_matching_rows(Verdict.objects.all(), "text")
            if compute_plate_key(item.text) == key
        ]
        photo_ids = {item.photo_id for item in unreviewed_readings if compute_plate_key(item.model_text) == key}
        photo_ids |= {item.photo_id for item in verdicts if item.is_current}
        photo_ids.update(Reading.objects.filter(entry__in=entries).values_list("photo", flat=True))
        photo_ids.update(Label.objects.filter(plate=key).values_list("annotation", flat=True))
        hashes, photos = set[str](), set[int]()
        for batch in split_into_batches(photo_ids):
            hashes.update(Photo.objects.filter(pk__in=batch).values_list("sha256", flat=True))
        for batch in split_into_batches(hashes):
            photos.update(Photo.objects.filter(sha256__in=batch).values_list("pk", flat=True))
        ids: dict[type[Model], set[int]] = {Photo: photos, Verdict: {item.pk for item in verdicts}}
        for table in (Entry, Sighting, Registration, ListedPlate, SeenPlate):
            ids[table] = set(table.objects.filter(key=key).values_list("pk", flat=True))
        ids[Match] = {item.pk for item in matcher.find_matching_rows(Match.objects.all(), "listed_text")}
        ids[Delivery] = {item.pk for item in matcher.find_matching_rows(Delivery.objects.all(), "plate")}
        # Includes deliveries that were sent for these entries before their text was corrected.
        for batch in split_into_batches(ids[Entry]):
            ids[Delivery].update(Delivery.objects.filter(data__entry__id__in=batch).values_list("pk", flat=True))
        return cls(key, hashes, ids)

    @property
    def counts(self) -> dict[str, int]:
        reported_tables = self.ids.keys() - {SeenPlate, Sighting, Verdict}
        return {str(table._meta.model_name): len(ids) for table, ids in self.ids.items() if table in reported_tables}

    def list_file_names(self) -> list[str]:
        shards = {sha256[:2] for sha256 in self.hashes}
        names = (item.name for shard in shards for item in inventory.list_image_files(shard))
        return [name for name in names if inventory.extract_photo_hash(name) in self.hashes]

    def count_affected_entries(self) -> int:
        """Counts other plates' entries whose best photo would be deleted."""
        other_entries = Entry.objects.exclude_dismissed().exclude(key=self.key)
        return sum(other_entries.filter(best__photo__in=batch).count() for batch in split_into_batches(self.ids[Photo]))


def _require_no_unfinished_jobs() -> None:
    """Raises ErasureBlockedError during a training run or transfer, which could write its photo copies again."""
    if (
        Job.objects.filter(Q(run__isnull=False) | Q(transfer__isnull=False), photo=None)
        .exclude(state__in=Job.FINISHED_STATES)
        .exists()
    ):
        raise ErasureBlockedError(
            _("A training run, an import or an export has not finished. Wait for it, or cancel it.")
        )


def _delete_bulk_copies(matcher: PlateMatcher) -> None:
    # Exports, imports and snapshots are deleted without being searched. All can be recreated.
    for transfer in Transfer.objects.all():
        site_storage.delete_path(transfer.directory)
    Transfer.objects.all().delete()
    PendingImport.objects.all().delete()
    for run in TrainingRun.objects.filter(job__state=Job.State.FAILED):
        site_storage.delete_path(run.directory)
    for run in list(matcher.find_matching_rows(TrainingRun.objects.all(), "report")):
        for group in (run.report["fixed"], run.report["broken"]):
            site_storage.delete_files(
                get_gallery_image_path(run.pk, item["picture"]) for item in group["shown"] if matcher.has_match(item)
            )
            group["shown"] = [item for item in group["shown"] if not matcher.has_match(item)]
        run.save(update_fields=["report"])


def _redact_references(matcher: PlateMatcher) -> None:
    for table, fields, replacement in REDACTED_FIELDS:
        rows = table._default_manager.only(*fields)
        for batch in split_into_batches({row.pk for row in matcher.find_matching_rows(rows, *fields)}):
            with transaction.atomic():
                for row in rows.filter(pk__in=batch).select_for_update():
                    for field in fields:
                        value = matcher.redact_value(getattr(row, field), replacement)
                        if field == "candidates":
                            value = [candidate for candidate in value if candidate[0]]
                        if field == "watched_keys":
                            value = [*filter(None, value)]
                        max_length = getattr(table._meta.get_field(field), "max_length", None)
                        setattr(row, field, value[:max_length] if max_length else value)
                    row.save(update_fields=fields)
                    if entry := row if isinstance(row, Entry) else row.entry if isinstance(row, Match) else None:
                        events.record_entry_update(entry)


def _detach_records(records: PlateRecords) -> None:
    """Anonymises payments, derives other plates' entries without the erased reads, and records the removal events."""
    for lookup in ("key", "arrival__entry__key", "departure__entry__key"):  # a receipt may show a misread
        Payment.objects.filter(**{lookup: records.key}).anonymise()
    grouping.discard_sightings(Sighting.objects.filter(key=records.key).exclude(entry__key=records.key))
    for batch in split_into_batches(records.ids[Photo]):
        for entry in Entry.objects.filter(best__photo__in=batch).exclude(key=records.key):
            events.record_entry_update(entry)
    for entry in Entry.objects.filter(key=records.key):
        entry.text = ""
        events.record_entry_removal(entry)


def erase_plate(key: str, reason: str, user: User) -> None:
    """Erases the plate `key`. Raises ErasureBlockedError.

    Files are deleted before their rows, so an interrupted erasure can be completed by repeating it.
    """
    matcher = PlateMatcher(key)
    try:
        with locks.lock_file_deletion(wait=False):
            _require_no_unfinished_jobs()
            records = PlateRecords.collect_for_plate(key)
            deleted_counts = +Counter(records.counts)
            summary = audit.format_fields(deleted_counts) or "no records"
            details = f"Erased the plate {compute_plate_fingerprint(key)}: {summary}. "
            inventory.delete_unreferenced_files(
                files := records.list_file_names(), ignored_photo_ids=records.ids[Photo]
            )
            _delete_bulk_copies(matcher)
            with transaction.atomic(), events.collect_events(is_retroactive=True):
                SiteSettings.lock_entries()
                _detach_records(records)
                for table, ids in records.ids.items():
                    for batch in split_into_batches(ids):
                        table._default_manager.filter(pk__in=batch).delete()
                audit.record_action(user, audit.Action.DELETION, details + matcher.redact_value(reason, REDACTION_TEXT))
            inventory.delete_unreferenced_files(
                files
            )  # covers a concurrent upload that was deduplicated against a deleted row
            _redact_references(matcher)
    except locks.LockUnavailableError:
        raise ErasureBlockedError(_("A backup or retention is running. Try again when it has ended.")) from None
