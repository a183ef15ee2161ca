"""Registers this app's background work. `jobs.load_job_handlers` imports it."""

from annotation.labels import cache_refresh
from annotation.models import Transfer
from annotation.retraining import failure_search, run_execution, runs
from annotation.transfers import transfer_jobs
from recognition import jobs
from recognition.photos import rereading

jobs.JOB_HANDLERS.update(dict.fromkeys(Transfer.Kind.values, transfer_jobs.run_transfer_job))
jobs.JOB_HANDLERS.update(
    {
        runs.TRAINING_JOB_KIND: run_execution.run_training_job,
        failure_search.FAILURE_JOB_KIND: failure_search.run_failure_job,
        rereading.REREAD_JOB_KIND: rereading.run_reread_job,
    }
)
jobs.PERIODIC_TASKS["training"] += [runs.start_scheduled_runs, runs.prune_run_directories]
jobs.PERIODIC_TASKS["background"].append(cache_refresh.start_cache_refresh)
