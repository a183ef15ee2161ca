"""Any sequence of operations gives what a derivation from scratch gives, and a webhook mirror that equals the API."""

import json
import os
from contextlib import suppress
from datetime import timedelta
from random import Random

import pytest
from django.core.exceptions import ValidationError
from django.core.serializers.json import DjangoJSONEncoder
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from recognition.entries import derivation, grouping, linking, manual_entries, observations, passages
from recognition.entries.entry_updates import Cause
from recognition.models import Camera, Entry, Match, Observation, Reading, Sighting, Verdict
from recognition.register import matching
from recognition.review import verdicts
from recognition.webhooks.models import Delivery
from recognition.webhooks.serializers import EntrySerializer
from tests.support.plate_lists import create_listed_plate
from tests.support.readings import CAR_PLATE, MISREAD_PLATE, OTHER_PLATE, START_TIME, create_reading

SEED_COUNT = int(os.environ.get("DERIVATION_SEEDS", 4))  # raise it after a change to the derivation
STEP_COUNT, CHECK_INTERVAL = 48, 8
TEXTS = [CAR_PLATE, CAR_PLATE, MISREAD_PLATE, "BP1A12", OTHER_PLATE, "BT2B5670"]


class GateMachine:
    """Each `do_` method is a random operation. Times span the last `span_seconds`, so that some passages are live."""

    def __init__(self, seed, user):
        self.rng, self.user, self.end_time = Random(seed), user, timezone.now()
        self.span_seconds = self.rng.choice([30, 200, 900])
        self.clock_time = self.end_time - timedelta(seconds=self.span_seconds)
        self.in_order_ratio = self.rng.choice([0, 0.8, 1])
        self.cameras = [Camera.objects.create(name=name, direction=name.lower()) for name in ("In", "Out")]
        self.cameras.append(Camera.objects.create(name="Side"))
        self.mirror, self.last_delivery_id, self.row_counts = {}, 0, [0, 0, 0]

    def pick_time(self):
        if self.rng.random() < self.in_order_ratio:
            self.clock_time = min(
                self.end_time, self.clock_time + timedelta(seconds=self.rng.randrange(self.span_seconds // 15))
            )
            return self.clock_time
        return self.end_time - timedelta(seconds=self.rng.randrange(0, self.span_seconds, self.span_seconds // 30))

    def pick_camera(self):
        return self.rng.choices(self.cameras, [4, 1, 1])[0]

    def pick_id(self, rows):
        return self.rng.choice(sorted(rows.values_list("pk", flat=True)))

    def do_arrive(self):
        rng, second, gate, photo = self.rng, (self.pick_time() - START_TIME).total_seconds(), self.pick_camera(), None
        for _ in range(rng.choice([1, 1, 1, 2])):
            text = rng.choice([*TEXTS, ""])
            photo = create_reading(
                text,
                second,
                gate.name,
                x_offset=rng.choice([0, 0, 60, 900]),
                signature_value=rng.choice([100, 100, 200]),
                doubt=rng.choice(["", "", "unsure", "unsure", "format"]) if text else "unreadable",
                confidence=rng.random(),
                part=rng.choice(["main"] * 5 + ["background", "loose"]),
                vehicle_type=rng.choice(["", "car", "truck"]),
                photo=photo,
            ).photo

    def do_type(self):
        direction, text = self.rng.choice(["", "", "in", "out"]), self.rng.choice(TEXTS)
        manual_entries.create_entry(self.pick_camera(), direction, text, self.pick_time(), self.user)

    def do_review(self):
        reading = Reading.objects.get(pk=self.pick_id(Reading.objects))
        outcome = self.rng.choice(["plate", "plate", "unreadable", "not_a_plate"])
        verdicts.submit_verdict(reading.pk, outcome, self.rng.choice(TEXTS), self.user, reading.verdict_id)

    def do_correct(self):
        manual_entries.correct_plate(self.pick_id(Entry.objects), self.rng.choice(TEXTS), self.user)

    def do_decide(self):
        observations.decide_entry(self.pick_id(Entry.objects), self.rng.choice(["allow", "deny"]), self.user)

    def do_undo_review(self):
        reading = Reading.objects.get(pk=self.pick_id(Reading.objects.exclude(verdict=None)))
        verdicts.undo_verdict(reading.pk, self.user, reading.verdict_id)

    def do_undo(self):
        observation = Observation.objects.get(pk=self.pick_id(Observation.objects.exclude(sighting__entry=None)))
        observations.undo_observation(observation.sighting.entry_id, observation.pk, self.user)

    def do_withdraw(self):
        observations.withdraw_typed_plate(self.pick_id(Entry.objects.exclude(typed_text="")), self.user)

    def do_merge(self):
        observations.merge_entries(self.pick_id(Entry.objects), self.pick_id(Entry.objects), self.user)

    def do_split(self):
        reading = Reading.objects.get(pk=self.pick_id(Reading.objects.exclude(entry=None)))
        observations.split_entry(reading.entry_id, reading.pk, self.user)

    def do_move(self):
        camera, is_foreground = self.rng.choice(self.cameras), self.rng.random() < 0.8
        observations.move_entry(self.pick_id(Entry.objects), camera, "", is_foreground, self.user)

    def do_close(self):
        observations.close_visits(Entry.objects.filter(pk=self.pick_id(Entry.objects.filter(inside=True))), self.user)

    def do_annotate(self):
        observations.add_note(pk := self.pick_id(Entry.objects), f"note {self.rng.randrange(9)}", self.user)
        observations.correct_vehicle(pk, "bus", self.rng.choice(["", "red"]), self.user)

    def do_depart(self):
        reading = Reading.objects.get(pk=self.pick_id(Reading.objects))
        grouping.record_departure(reading.pk, self.rng.choice([reading.at + timedelta(seconds=2), None]))

    def do_acknowledge(self):
        matching.acknowledge_matches(Match.objects.filter(pk=self.pick_id(Match.objects)), self.user)

    def run_step(self):
        names = [name for name in dir(self) if name.startswith("do_")] + ["do_arrive"] * 14 + ["do_review", "do_undo"]
        name = self.rng.choice(names)
        with suppress(ValidationError), transaction.atomic():
            try:
                getattr(self, name)()
            except IndexError as error:
                assert "empty sequence" in str(error)  # no row to apply it to
        may_open_barrier = name in {"do_arrive", "do_type", "do_review", "do_correct", "do_decide"}
        for delivery in Delivery.objects.filter(pk__gt=self.last_delivery_id).order_by("pk"):
            self.apply_event(delivery.event, delivery.data["entry"], may_open_barrier)
            self.last_delivery_id = delivery.pk

    def apply_event(self, event, entry, may_open_barrier):
        if event == "match.allow":
            assert may_open_barrier
            assert (entry["decision"]["outcome"], bool(entry["live_until"])) == ("allow", True)
        elif event.startswith("entry."):
            assert (self.mirror.pop(entry["id"], None) is None) == (event == "entry.created")
            if event != "entry.removed":
                self.mirror[entry["id"]] = entry

    def check_invariants(self):
        assert self.mirror == get_api_entries()
        row_counts = [table.objects.count() for table in (Sighting, Observation, Verdict)]
        assert all(new >= old for new, old in zip(row_counts, self.row_counts, strict=True))
        self.row_counts = row_counts
        assert not Sighting.objects.filter(is_active=True, entry=None).exists()
        assert dict(Reading.objects.exclude(entry=None).values_list("pk", "entry")) == dict(
            Sighting.objects.exclude(reading=None).exclude(entry=None).values_list("reading", "entry")
        )
        check_visits()
        derived_state = get_derived_state()
        with transaction.atomic():
            derive_from_scratch()
            assert get_derived_state() == derived_state
            transaction.set_rollback(True)


def get_api_entries():
    payloads = EntrySerializer(Entry.objects.prefetch_row_data(), many=True).data
    return {entry["id"]: entry for entry in json.loads(json.dumps(payloads, cls=DjangoJSONEncoder))}


def get_derived_state():
    entries = get_api_entries()
    for entry in entries.values():  # acknowledgements and match ids are not derived
        entry["matches"] = sorted((match["list"], match["listed_text"], match["is_near"]) for match in entry["matches"])
    closures = set(Entry.objects.values_list("pk", "closed_at", "typed_text"))
    queue = set(Reading.objects.filter(urgency__gt=0).exclude(entry=None).values_list("pk", "urgency"))
    return entries, closures, queue, list(Sighting.objects.order_by("pk").values_list("pk", "entry", "links"))


def derive_from_scratch():
    Sighting.objects.update(entry=None, links=[])
    Reading.objects.update(urgency=0)
    Entry.objects.all().delete()
    for camera in Camera.objects.all():
        for sighting in linking._relink_window(camera.pk, (START_TIME, 0), 10**6):
            sighting.save(update_fields=["links"])
    derivation.derive_entries(list(Sighting.objects.all()), Cause.REVISION)


def check_visits():
    sequences = {}
    for entry in Entry.objects.order_by("at", "id"):
        if entry.key and entry.state != "dismissed" and entry.is_foreground and entry.direction != "either":
            sequences.setdefault(entry.key, [None]).append(entry)
        else:
            assert (entry.paired_at, entry.inside) == (None, False)
    for sequence in sequences.values():
        for before, entry, after in zip(sequence, sequence[1:], [*sequence[2:], None], strict=False):
            partner = after if entry.direction == "in" else before
            assert entry.paired_at == (partner.at if partner and partner.direction != entry.direction else None)
            assert entry.inside == (entry.direction == "in" and not after and not entry.closed_at)


@pytest.mark.parametrize("seed", range(SEED_COUNT))
def test_operations_in_any_order_equal_derivation_from_scratch(
    record_reading, reviewer_user, all_events_webhook, monkeypatch, seed
):
    if seed % 2:  # small limits, so that a short sequence exceeds them
        monkeypatch.setattr(linking, "WINDOW_SIZE", 4)
        for module in (passages, derivation):
            monkeypatch.setattr(module, "RECENT_SIGHTING_COUNT", 2)
    create_listed_plate("allow", CAR_PLATE), create_listed_plate("watch", OTHER_PLATE)
    machine = GateMachine(seed, reviewer_user)
    for step in range(1, STEP_COUNT + 1):
        machine.run_step()
        if step % CHECK_INTERVAL == 0:
            machine.check_invariants()


def test_cost_of_new_photo_does_not_grow_with_passage_or_history(record_reading, monkeypatch):
    loaded_rows, from_db = [], Sighting.from_db.__func__
    monkeypatch.setattr(Sighting, "from_db", classmethod(lambda *args: loaded_rows.append(1) or from_db(*args)))
    costs = []
    for second in range(80):
        loaded_rows.clear()
        with CaptureQueriesContext(connection) as queries:
            record_reading(CAR_PLATE, second, x_offset=0)
        costs.append((len(queries), len(loaded_rows)))
    assert costs[-1] == costs[linking.WINDOW_SIZE + 5]
