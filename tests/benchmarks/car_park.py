"""A simulated day of a car park on a real server, which is killed once during a payment.

python -m tests.benchmarks.car_park [VISIT_COUNT]
"""

import re
import sys
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import requests

from tests.benchmarks.common import create_temporary_site, print_percentiles
from tests.support.car_park_day import GATES, SimulatedDay

KILL_DELAY_SECONDS = 0.02  # after the request is sent


def main(visit_count):
    with create_temporary_site() as site, ThreadPoolExecutor(2) as pool:
        site.run_python(
            "SiteSettings.objects.update_or_create(pk=1, defaults={'has_car_park': True});"
            f"Camera.objects.bulk_create(Camera(name=name, direction=value) for name, value in {GATES}.items())"
        )
        roles = {"administrator": "administrator", 0: "cashier", 1: "cashier"}
        sessions = {caller: site.create_api_session(role).api for caller, role in roles.items()}
        site.start_server()
        milliseconds, restart_lock = defaultdict(list), threading.Lock()

        def send_request(caller, method, path, body):
            name = f"{method.upper()} {re.sub(r'[0-9]+', 'ID', path.split('?')[0])}"
            if name == "POST payments/" and len(milliseconds[name]) == visit_count // 3:
                threading.Timer(KILL_DELAY_SECONDS, site.server.kill).start()
            while True:
                started, server = time.perf_counter(), site.server
                try:
                    response = sessions[caller].request(method, f"{site.url}/api/v1/{path}", json=body)
                except (requests.ConnectionError, requests.exceptions.ChunkedEncodingError):
                    with restart_lock:
                        if site.server is server:
                            print(f"The server exited with {server.wait(30)} during {name}.", flush=True)
                            site.start_server()
                    continue
                milliseconds[name].append(1000 * (time.perf_counter() - started))
                return response.status_code, response.json()

        day = SimulatedDay(send_request, visit_count, pool.map)
        day.run_day()
        receipt_count, total = day.assert_money_agrees()
        print(f"{visit_count} visits, {receipt_count} receipts, Nu {total}: all agree with the calculation.")
        for name, times in sorted(milliseconds.items()):
            print_percentiles(name, times)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 3000)
