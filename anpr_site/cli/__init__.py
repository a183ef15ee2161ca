"""The `anpr` command."""

import os
import sys

from anpr_site.workers.startup import suspend_garbage_collection
from recognition.files import data_directory

USAGE = """\
usage: anpr COMMAND [options]

  serve            run the site and its workers
  read PATH...     read the plates in photos, videos and folders; needs no server
  import PATH      take in training photos and their labels, from a folder or zip
  export OUT       write the verified annotations to a folder or zip
  train KIND       retrain a model on the site's verified data, and put it live if it is better
  evaluate PATH    score a detector and a reader on labelled photos, stage by stage
  worker           run workers for a site that is served elsewhere
  key NAME         print a new API key
  doctor           check the database, broker, disk, models, workers and files
  backup FILE      write all rows and files to one file, while the site runs
  restore FILE     make this site a copy of a backup
  demo             serve a week of rendered traffic, apart from your data
  changepassword   set a user's password

`anpr COMMAND --help` gives a command's options, and `anpr help` lists Django's own commands too."""


def main() -> None:
    command = sys.argv[1] if len(sys.argv) > 1 else "--help"
    if command in {"-h", "--help"}:
        print(USAGE)
    elif command == "--version":
        from importlib.metadata import version

        print(version("anpr-site"))
    elif command == "read":  # runs without Django, which would double its start-up time
        from anpr_site.cli import read_command

        sys.exit(read_command.main(sys.argv[2:]))
    else:
        _run_django_command(command)


def _run_django_command(command: str) -> None:
    if command == "demo":  # set before the settings load, so that the demo cannot access the site's data
        os.environ.update(
            ANPR_DATA_DIR=str(data_directory.get_data_directory() / "demo"), DATABASE_URL="", REDIS_URL=""
        )
        os.environ.pop("ANPR_S3_URL", None)
    os.environ["DJANGO_SETTINGS_MODULE"] = "anpr_site.settings"
    with suspend_garbage_collection():
        import django
        from django.core import management
        from django.core.exceptions import ImproperlyConfigured
        from django.db import OperationalError

    try:
        with suspend_garbage_collection():
            import anpr_site.settings  # Django would mask ImproperlyConfigured

            django.setup()
            if app_name := management.get_commands().get(command):
                management.load_command_class(app_name, command)
            if command in {"serve", "demo"}:
                import anpr_site.urls  # noqa: F401
        management.execute_from_command_line(["anpr", *sys.argv[1:]])
    except ImproperlyConfigured as error:
        sys.exit(str(error))
    except OperationalError as error:
        sys.exit(f"The database cannot be used. Check DATABASE_URL and that its server is running.\n{error}")
