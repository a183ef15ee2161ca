"""A simulated day of a car park, driven through the API, with an independent calculation of its money in chhertum."""

import uuid
from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from random import Random
from zoneinfo import ZoneInfo

ZONE = ZoneInfo("Asia/Thimphu")
GATES = {"North in": "in", "South in": "in", "North out": "out", "South out": "out"}
TARIFFS = [
    {"name": "Cars", "free_minutes": 10, "period_minutes": 30, "period_price": "10.25", "daily_cap": "150.00"}
    | {"night_start": "22:00", "night_end": "06:00", "night_price": "4.10", "lost_entry_fee": "200.00"},
    {"name": "Two-wheelers", "vehicle_type": "two_wheeler", "period_minutes": 45, "period_price": "5.05"},
]
LOST_ENTRY_CHHERTUM, FLOAT_CHHERTUM = 20000, 50000
SCENARIO_WEIGHTS = {
    "normal": 70, "misread": 6, "late_correction": 3, "missed_entry": 4, "unpaid": 4, "two_cashiers": 6, "reversed": 3,
    "two_wheeler": 10,
}  # fmt: skip


@dataclass
class Visit:
    plate: str
    entered_at: datetime
    exited_at: datetime
    scenario: str
    method: str
    cashier_index: int

    def compute_fee(self):
        """Steps through the periods. No stay reaches 24 hours."""
        if self.scenario == "missed_entry":
            return LOST_ENTRY_CHHERTUM
        seconds = int((self.exited_at - self.entered_at).total_seconds())
        if self.scenario == "two_wheeler":
            return 505 * len(range(0, seconds, 45 * 60))
        hours = [(self.entered_at + timedelta(seconds=offset)).hour for offset in range(0, seconds, 30 * 60)]
        return 0 if seconds <= 600 else min(15000, sum(1025 if 6 <= hour < 22 else 410 for hour in hours))


def to_chhertum(amount):
    return int(Decimal(amount) * 100)


def format_chhertum(chhertum):
    return f"{chhertum // 100}.{chhertum % 100:02}"


def generate_visits(visit_count, seed=0):
    rng = Random(seed)
    midnight = datetime.now(ZONE).replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=2)
    scenarios = [*SCENARIO_WEIGHTS, *rng.choices([*SCENARIO_WEIGHTS], [*SCENARIO_WEIGHTS.values()], k=visit_count)]
    for index in range(visit_count):
        entered_at = midnight + timedelta(seconds=rng.randrange(24 * 3600))
        stay = timedelta(seconds=min(int(rng.expovariate(1 / 9000)) + 120, 23 * 3600))
        method = rng.choices(["cash", "transfer", "waiver"], [70, 25, 5])[0]
        yield Visit(f"BP1A{index:04}", entered_at, entered_at + stay, scenarios[index], method, rng.randrange(2))


class SimulatedDay:
    """`send(caller, method, path, body)` returns (status, JSON). A caller is a cashier's index or "administrator"."""

    def __init__(self, send, visit_count, map_function=map):
        self.send, self.map_function, self.visits = send, map_function, [*generate_visits(visit_count)]
        self.expected_receipts, self.expected_balances = Counter(), {}

    def call_api(self, caller, path, body=None):
        status, result = self.send(caller, "get" if body is None else "post", path, body)
        assert status < 300, (path, body, result)
        return result

    def list_rows(self, path):
        page = self.call_api("administrator", path)
        return page["results"] + (self.list_rows(page["next"].split("/api/v1/")[1]) if page["next"] else [])

    def record_passage(self, visit, plate, direction, at):
        camera = f"{('North', 'South')[visit.cashier_index]} {direction}"
        return self.call_api(visit.cashier_index, "entries/", {"plate": plate, "camera": camera, "at": at.isoformat()})

    def pay_exit(self, visit, entry, chhertum, cashier_indexes):
        """Every cashier tries, and exactly one must succeed."""
        body = {"entry": entry["id"], "method": visit.method, "amount": format_chhertum(chhertum)}
        body |= {"reference": "R", "reason": "Official"}

        def send_payment(index):
            return self.send(index, "post", "payments/", body | {"request_id": str(uuid.uuid4())})

        results = dict(zip(cashier_indexes, self.map_function(send_payment, cashier_indexes), strict=True))
        assert sorted(status for status, _body in results.values()) == [201, 400][: len(results)], (visit, results)
        index = next(index for index, (status, _body) in results.items() if status == 201)
        self.expected_receipts[self.shift_ids[index], entry["plate"], visit.method, chhertum] += 1
        return results[index][1]

    def run_arrival(self, visit):
        if visit.scenario != "missed_entry":
            entry = self.record_passage(visit, visit.plate, "in", visit.entered_at)
            if visit.scenario == "two_wheeler":
                self.call_api(0, f"entries/{entry['id']}/vehicle/", {"vehicle_type": "two_wheeler"})

    def run_exit(self, visit):
        fee, index, is_misread = (
            visit.compute_fee(),
            visit.cashier_index,
            visit.scenario in {"misread", "late_correction"},
        )
        entry = self.record_passage(visit, visit.plate.replace("A", "H" if is_misread else "A"), "out", visit.exited_at)
        if visit.scenario == "late_correction":
            self.pay_exit(visit, entry, LOST_ENTRY_CHHERTUM, [index])
            self.expected_balances[visit.plate] = fee - LOST_ENTRY_CHHERTUM
        if is_misread:
            entry = self.call_api(index, f"entries/{entry['id']}/correct/", {"plate": visit.plate})
        if not fee or visit.scenario == "late_correction":
            return
        if visit.scenario != "unpaid":
            receipt = self.pay_exit(visit, entry, fee, [0, 1] if visit.scenario == "two_cashiers" else [index])
        if visit.scenario == "reversed":
            self.send(index, "post", f"payments/{receipt['id']}/reverse/", {"reason": "Mistake"})  # a retry gets 400
            self.expected_receipts[self.shift_ids[index], visit.plate, visit.method, -fee] += 1
        if visit.scenario in {"unpaid", "reversed"}:
            self.expected_balances[visit.plate] = fee

    def run_day(self):
        for tariff in TARIFFS:
            self.call_api("administrator", "tariffs/", tariff)
        self.call_api("administrator", "areas/", {"name": "All", "capacity": 500})
        opening = {"opening_float": format_chhertum(FLOAT_CHHERTUM)}
        self.shift_ids = [self.call_api(index, "shifts/", opening)["id"] for index in range(2)]
        steps = [(visit.entered_at, self.run_arrival, visit) for visit in self.visits]
        steps += [(visit.exited_at, self.run_exit, visit) for visit in self.visits]
        for _at, run_step, visit in sorted(steps, key=lambda step: step[0]):
            run_step(visit)

    def assert_money_agrees(self):
        """Closes the shifts. Returns the count and the sum of the receipts."""
        receipts = self.list_rows("payments/")
        assert [row["number"] for row in reversed(receipts)] == [*range(1, len(receipts) + 1)]
        stored = Counter((row["shift"], row["plate"], row["method"], to_chhertum(row["amount"])) for row in receipts)
        assert stored == self.expected_receipts
        charges = self.list_rows("charges/")
        fees = {row["plate"]: to_chhertum(row["amount"]) for row in charges}
        assert (fees, len(charges)) == ({visit.plate: visit.compute_fee() for visit in self.visits}, len(self.visits))
        assert {
            row["plate"]: to_chhertum(row["due"]) for row in charges if row["due"] != "0.00"
        } == self.expected_balances
        for index, shift_id in enumerate(self.shift_ids):
            expected = dict.fromkeys(["cash", "transfer", "waiver"], 0)
            for receipt_shift_id, _plate, method, chhertum in self.expected_receipts.elements():
                expected[method] += chhertum * (receipt_shift_id == shift_id)
            expected |= {"expected_cash": FLOAT_CHHERTUM + expected["cash"], "difference": -5}
            count = {"counted_cash": format_chhertum(expected["expected_cash"] - 5)}
            totals = self.call_api(index, f"shifts/{shift_id}/close/", count)["totals"]
            assert {name: to_chhertum(amount) for name, amount in totals.items()} == expected
        assert self.list_rows("areas/")[0]["occupied"] == 0
        return len(receipts), sum(Decimal(row["amount"]) for row in receipts)
