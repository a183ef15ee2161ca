import argparse
import os
import socket
import threading
import time
from collections.abc import Callable
from typing import Any

from django.core.management import CommandError

from annotation.models import TrainingRun
from annotation.retraining import reports, runs
from anpr_site.cli.management.dataset_command import DatasetCommand
from recognition import jobs
from recognition.catalog.methods import TRAINING_SPECS, has_torch
from recognition.models import Job, SiteSettings
from recognition.models.site import MAX_TRAINING_MINUTES

POLL_INTERVAL_SECONDS = 0.5


def _parse_minutes(text: str) -> float:
    if not 0 < (minutes := float(text)) <= MAX_TRAINING_MINUTES:
        raise argparse.ArgumentTypeError(f"give more than 0 and at most {MAX_TRAINING_MINUTES}")
    return minutes


def _run_job_locally(job_id: int) -> None:
    """Runs the job in this process whenever it is queued and unclaimed. Returns when the job has finished."""
    while True:
        jobs.release_expired_leases()
        jobs.execute_job(job_id, f"{socket.gethostname()}:{os.getpid()}")
        if Job.objects.get(pk=job_id).is_finished:
            return
        time.sleep(POLL_INTERVAL_SECONDS)


class Command(DatasetCommand):
    help = "Retrains a model on the site's verified data, and puts it live if it is proven better."

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("kind", choices=TRAINING_SPECS)
        parser.add_argument(
            "--minutes", type=_parse_minutes, metavar="N", help="the time budget (default: the site's, 15)"
        )
        parser.add_argument("--activate", action="store_true", help="put it live whatever the comparison finds")
        parser.add_argument("--wait", action="store_true", help="stay until it ends; this needs no running site")

    def _wait_for_run(self, run: TrainingRun, progress: Callable[[int, int], None]) -> None:
        local_worker = threading.Thread(target=_run_job_locally, args=[run.job_id], daemon=True)
        can_train_locally = has_torch() or not TRAINING_SPECS[run.kind].needs_torch
        if can_train_locally:
            local_worker.start()
        while local_worker.is_alive() or not (can_train_locally or run.job.is_finished):
            time.sleep(POLL_INTERVAL_SECONDS)
            run.refresh_from_db()
            progress(round(100 * run.progress_ratio), 100)
        run.refresh_from_db()

    def handle(self, *args: Any, **options: Any) -> None:
        kind, should_wait = options["kind"], options["wait"]
        with self.show_progress("Training") as progress:
            if should_wait and (run := runs.get_unfinished_runs(kind).first()):
                self.print_line(f"Going on with {run}, which has a budget of {run.minutes:g} minutes.")
                if options["activate"]:
                    TrainingRun.objects.filter(pk=run.pk).update(should_activate=True)
            else:
                try:
                    minutes = options["minutes"] or SiteSettings.get_current().training_minutes
                    run = runs.start_run(kind, minutes, should_activate=options["activate"])
                except runs.RetrainingError as error:
                    raise CommandError(error) from error
            if not should_wait:
                self.print_line(
                    f"{run} waits for a worker of `anpr serve` or `anpr worker`. See {run.get_absolute_url()}"
                )
                return
            try:
                self._wait_for_run(run, progress)
            except KeyboardInterrupt:
                raise CommandError(
                    "Stopped. The same command, or the site, goes on with the run.", returncode=130
                ) from None
        if run.job.state != Job.State.DONE:
            raise CommandError(f"{run.job.error}\n{run.log[-2000:]}".strip())
        for metric, before, after in reports.build_metric_rows(run):
            self.print_line(f"{metric}: {before} -> {after}")
        if paired_test := reports.describe_paired_test(run):
            self.print_line(paired_test)
        self.print_line(f"{run.get_finding_display()} {reports.describe_model_status(run)}")
