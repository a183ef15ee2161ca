import re
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, timedelta
from types import SimpleNamespace

import pytest
from django.db import connection
from django.utils import timezone

from anpr_site.maintenance import erasure, retention, tables
from carpark.billing import passes
from carpark.models import Area, Charge, Payment, Shift, Tariff
from recognition.entries import manual_entries, observations
from recognition.models import Camera, Entry, Observation, Registration, SiteSettings
from recognition.webhooks.models import Delivery
from tests.support import site_contents
from tests.support.car_park_day import GATES, SimulatedDay
from tests.support.maintenance import run_jobs
from tests.support.plate_lists import create_listed_plate
from tests.support.readings import CAR_PLATE, MISREAD_PLATE, OTHER_PLATE
from tests.support.webhooks import list_event_plates


def get_decision(entry):
    entry.refresh_from_db()
    return entry.decision, entry.reason


def list_balances():
    return [(charge.amount, charge.settled) for charge in Charge.objects.order_by("entry__at")]


def test_payment_opens_the_barrier_once_and_reversal_makes_a_debt(record_passage, cashier, create_cashier):
    record_passage("In", 95)
    departure, request_id = record_passage("Out"), str(uuid.uuid4())
    assert (get_decision(departure), list_event_plates("match.allow")) == (("ask", "unpaid"), [])
    assert "40.00" in str(cashier.pay_bill(departure, "30", 400))
    assert [*cashier.pay_bill(departure, "40", 400, method="transfer")] == ["reference"]
    assert [*cashier.pay_bill(departure, "40", 400, method="waiver", reason=" ")] == ["reason"]
    receipt = cashier.pay_bill(departure, "40", request_id=request_id)
    assert cashier.pay_bill(departure, "40", request_id=request_id) == receipt
    assert "receipt 1" in str(cashier.pay_bill(departure, "40", 400))
    unrelated = record_passage("In", 95, OTHER_PLATE)
    assert "already used" in str(cashier.pay_bill(unrelated, "40", 400, request_id=request_id))
    assert (get_decision(departure), list_event_plates("match.allow")) == (("allow", "paid"), [CAR_PLATE])
    assert Delivery.objects.get(event="payment.created").data["payment"] == receipt

    path = f"payments/{receipt['id']}/"
    cashier.send_request(path, 405, "patch"), cashier.send_request(path, 405, "delete")
    for change in (Payment.objects.get().save, Payment.objects.get().delete):
        with pytest.raises(TypeError):
            change()
    other = create_cashier()
    other.send_request(f"{path}reverse/", 403, reason="Mistake"), other.get_json(f"shifts/{cashier.shift_id}/", 404)
    reversal = cashier.send_request(f"{path}reverse/", 201, reason="Mistake")
    cashier.send_request(f"{path}reverse/", 400, reason="Again")
    assert (reversal["number"], reversal["amount"], get_decision(departure)) == (2, "-40.00", ("ask", "unpaid"))

    SiteSettings.objects.update(car_park_since=timezone.now())  # switched off and on again
    arrival = record_passage("In", -0.2)
    assert get_decision(arrival) == ("ask", "debt")
    assert cashier.list_field_values("charges/", "due", unpaid=True, plate="bp-1-a1234") == ["40.00"]
    cashier.send_request(f"shifts/{cashier.shift_id}/close/", counted_cash="100")
    assert "Open a shift" in str(cashier.pay_bill(departure, "40", 400))
    other.pay_bill(departure, "40", method="waiver", reason="Ambulance")
    assert get_decision(arrival) == ("allow", "car_park")
    opened_gates = [row.data["entry"]["camera"] for row in Delivery.objects.filter(event="match.allow").order_by("pk")]
    assert opened_gates == ["Out", "In"]


@pytest.mark.parametrize(
    ("text", "is_confident", "list_kind", "amount", "expected"),
    [
        (CAR_PLATE, True, "watch", "20", ("deny", "watch_list")),
        (CAR_PLATE, True, "allow", None, ("allow", "allow_list")),
        (CAR_PLATE, False, None, "20", ("allow", "paid")),
        ("", False, None, "150", ("allow", "paid")),
    ],
)
def test_decision_at_exit(record_passage, cashier, text, is_confident, list_kind, amount, expected):
    if list_kind:
        create_listed_plate(list_kind, CAR_PLATE)
    record_passage("In", 45)
    departure = record_passage("Out", 0, text, is_confident=is_confident)
    if amount:
        cashier.pay_bill(departure, amount)
    assert (get_decision(departure), len(list_event_plates("match.allow"))) == (expected, expected[0] == "allow")


@pytest.mark.parametrize(
    ("delay_minutes", "is_confident", "due", "reason"),
    [(14, True, "0.00", "paid"), (14, False, "0.00", "doubtful"), (16, True, "10.00", "unpaid")],
)
def test_grace_period(record_passage, cashier, tariff, advance_clock, delay_minutes, is_confident, due, reason):
    cashier.pay_bill(record_passage("In", 55), "20")
    Tariff.objects.update(period_price=99)
    advance_clock(minutes=delay_minutes)
    departure = record_passage("Out", is_confident=is_confident)
    assert (cashier.get_bill(departure, "due"), departure.reason) == ((due,), reason)


def test_stay_keeps_the_tariff_of_its_first_day(record_passage, cashier, tariff, reviewer_user):
    arrival = record_passage("In", 24 * 60 + 5)
    Tariff.objects.create(name="New", valid_from=timezone.localdate(arrival.at) + timedelta(days=1), period_price=1)
    Tariff.objects.create(name="Buses", vehicle_type="bus", period_minutes=2000, period_price=70)
    departure = record_passage("Out")
    Tariff.objects.filter(pk=tariff.pk).update(period_price=99)
    observations.add_note(departure.pk, "Derived again", reviewer_user)
    assert list_balances() == [(210, 0)]
    observations.correct_vehicle(arrival.pk, "bus", "", reviewer_user)
    assert list_balances() == [(70, 0)]


def test_corrections_merges_and_undos_change_no_payment(record_passage, cashier, reviewer_user):
    cashier.pay_bill(record_passage("In", 55), "20")
    unrelated, departure = record_passage("Out", 1, OTHER_PLATE), record_passage("Out", 0, MISREAD_PLATE)
    assert get_decision(departure) == ("ask", "no_entry")
    cashier.pay_bill(departure, "150")
    stored_payments = [*Payment.objects.order_by("pk").values()]
    manual_entries.correct_plate(departure.pk, CAR_PLATE, reviewer_user)
    assert cashier.get_bill(departure, "amount", "settled", "overpaid") == ("20.00", "170.00", "150.00")
    assert list_balances() == [(150, 0), (20, 170)]
    merged = observations.merge_entries(unrelated.pk, departure.pk, reviewer_user)
    assert (merged.pk, list_balances()) == (unrelated.pk, [(20, 170)])
    observations.undo_observation(merged.pk, Observation.objects.latest("pk").pk, reviewer_user)
    assert list_balances() == [(150, 0), (20, 170)]
    observations.withdraw_typed_plate(departure.pk, reviewer_user)
    assert list_balances() == [(150, 0), (150, 150)]
    assert [*Payment.objects.order_by("pk").values()] == stored_payments


def test_exit_that_two_cameras_saw_is_charged_once(record_passage, cashier, reviewer_user):
    record_passage("In", 45)
    side_gate = Camera.objects.create(name="Side", direction="out")
    first = manual_entries.create_entry(
        side_gate, "", OTHER_PLATE, timezone.now() - timedelta(minutes=3), reviewer_user
    )
    cashier.pay_bill(second := record_passage("Out"), "20")
    manual_entries.correct_plate(first.pk, CAR_PLATE, reviewer_user)
    assert (list_balances(), get_decision(second)) == ([(20, 20)], ("ask", "repeated_exit"))


def test_erasing_misread_keeps_corrected_vehicle_paid(record_passage, cashier, reviewer_user):
    record_passage("In", 45)
    departure = record_passage("Out", 0, MISREAD_PLATE)
    manual_entries.correct_plate(departure.pk, CAR_PLATE, reviewer_user)
    cashier.pay_bill(departure, "20")
    erasure.erase_plate(MISREAD_PLATE, "Requested", reviewer_user)
    assert (list_balances(), Payment.objects.get().departure.entry_id) == ([(20, 20)], departure.pk)


def test_toll_is_due_for_each_passage(record_passage, cashier):
    Tariff.objects.update(toll=25, period_price=0)
    for gate, minutes_ago in [("In", 9), ("Out", 6), ("Bridge", 0)]:
        cashier.pay_bill(record_passage(gate, minutes_ago), "25")
    assert (list_balances(), list_event_plates("match.allow")) == ([(25, 25)] * 3, [CAR_PLATE])


def test_pass_is_sold_renewed_and_expires(record_passage, cashier, advance_clock, log_in):
    advance_clock(
        seconds=(datetime(2031, 1, 31, 12, tzinfo=timezone.get_default_timezone()) - timezone.now()).total_seconds()
    )
    sale = {"plate": "BP-1-A1234", "method": "cash", "amount": "900", "owner": "Depot"}
    first, second = (cashier.call_api("post", "passes/", 201, sale) for _ in range(2))
    validity = [(item["valid_from"], item["valid_until"]) for item in (first, second)]
    assert validity == [("2031-01-31", "2031-02-28"), ("2031-03-01", "2031-03-31")]
    assert passes.compute_validity(OTHER_PLATE, 12) == (date(2031, 1, 31), date(2032, 1, 30))
    assert "until 31 Mar 2031" in log_in().get(f"/register/{Registration.objects.get(owner='Depot').pk}/").text
    reasons = [record_passage(gate, age).reason for gate, age in [("In", 600), ("Out", 400), ("In", 300), ("In", 0)]]
    assert reasons == ["pass", "pass", "pass", "pass_inside"]
    cashier.send_request(f"payments/{second['id']}/reverse/", 201, reason="Refund")
    advance_clock(days=28, hours=12, minutes=40)
    assert cashier.get_bill(record_passage("Out"), "due") == ("20.00",)  # from the midnight at which it expired


def test_backup_retention_and_erasure_keep_the_totals(record_passage, cashier, reviewer_user, monkeypatch):
    Tariff.objects.update(night_start="22:00", night_end="06:00", night_price="0.10")
    misread = record_passage("Out", 3, MISREAD_PLATE)
    cashier.pay_bill(misread, "150", method="waiver", reason=f"Really {CAR_PLATE}", request_id=str(uuid.uuid4()))
    manual_entries.correct_plate(misread.pk, CAR_PLATE, reviewer_user)
    cashier.pay_bill(record_passage("Out", 2, OTHER_PLATE), "150", method="transfer", reference="J-17")
    cashier.call_api("post", "passes/", 201, {"plate": "BP1A7777", "method": "cash", "amount": "900"})
    totals, rows = Shift.objects.get().compute_totals(), site_contents.dump_rows()
    for table in (Payment, Charge, Shift, Tariff):
        [(_count, batch)] = tables.dump_rows(table)
        table.objects.all()._raw_delete("default")
        tables.load_batch(table, batch)
    assert site_contents.dump_rows() == rows

    erasure.erase_plate(CAR_PLATE, "Requested", reviewer_user)
    assert CAR_PLATE not in str(site_contents.dump_rows())
    assert [*Payment.objects.order_by("pk").values_list("text", flat=True)] == ["", OTHER_PLATE, "BP1A7777"]
    later_time = time.time() + 3 * 86400
    monkeypatch.setattr(retention, "time", SimpleNamespace(**vars(time) | {"time": lambda: later_time}))
    retention.set_rules({"photo_days": None, "entry_days": 1, "audit_days": None, "gigabytes": None}, reviewer_user)
    run_jobs()
    assert [*Payment.objects.order_by("pk").values_list("key", "reference")] == [("", ""), ("", ""), ("BP1A7777", "")]
    assert (Entry.objects.count(), Shift.objects.get().compute_totals()) == (0, totals)


def test_exit_and_desk_read_no_whole_table(record_passage, cashier, log_in):
    Area.objects.create(name="All", capacity=5)
    client, statements = log_in("cashier"), []

    def record_statement(execute, sql, parameters, *arguments):
        statements.append((sql, parameters))
        return execute(sql, parameters, *arguments)

    with connection.execute_wrapper(record_statement):
        record_passage("In", 45)
        departure = record_passage("Out")
        assert "20.00" in client.get("/car-park/").text
        cashier.pay_bill(departure, "20")
    # SQLite plans without statistics, so its plans on empty tables are those of a large site.
    for sql, parameters in statements if connection.vendor == "sqlite" else []:
        if sql.startswith("SELECT"):
            for *_ids, step in connection.cursor().execute(f"EXPLAIN QUERY PLAN {sql}", parameters).fetchall():
                is_scan = re.match(r"SCAN \w+_(entry|payment|charge|sighting)\b", step)
                assert not is_scan or re.search("entries_(inside|live)|charges_unpaid", step), (step, sql)


@pytest.mark.django_db(transaction=True)
def test_two_cashiers_at_once_charge_one_visit_once(record_passage, create_cashier):
    departure, clients, barrier = record_passage("Out"), [create_cashier(), create_cashier()], threading.Barrier(2)

    def send_payment(client):
        barrier.wait()
        try:
            body = {"entry": departure.pk, "amount": "150", "method": "cash"}
            return client.post("/api/v1/payments/", body, format="json").status_code
        finally:
            connection.close()

    with ThreadPoolExecutor(2) as pool:
        assert (sorted(pool.map(send_payment, clients)), Payment.objects.count()) == ([201, 400], 1)


def test_simulated_day_agrees_with_independent_calculation(tariff, create_api_client):
    """A short day. tests.benchmarks.car_park runs a whole one against a real server, and kills it."""
    tariff.delete()
    Camera.objects.bulk_create(Camera(name=name, direction=direction) for name, direction in GATES.items())
    roles = {"administrator": "administrator", 0: "cashier", 1: "cashier"}
    clients = {caller: create_api_client(role) for caller, role in roles.items()}

    def send_request(caller, method, path, body):
        response = getattr(clients[caller], method)(f"/api/v1/{path}", body, format="json")
        return response.status_code, response.json()

    day = SimulatedDay(send_request, 12)
    day.run_day()
    assert day.assert_money_agrees()[0] >= 8
