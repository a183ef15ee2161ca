"""Checks that an installed `anpr` serves and reads: python -m tests.check_install PATH_TO_ANPR"""

import os
import sys
import tempfile
from pathlib import Path

from tests.support import servers

if __name__ == "__main__":
    servers.ANPR_COMMAND[:] = [str(Path(sys.argv[1]).absolute())]
    with tempfile.TemporaryDirectory() as directory, servers.create_site(Path(directory), use_template=False) as site:
        os.chdir(directory)
        site.start_server().create_api_session()
        assert "Create the first administrator" in site.api.get(site.setup_link).text
        sample = Path("sample.jpg")
        sample.write_bytes(site.api.get(f"{site.url}/static/samples/private.jpg").content)
        assert site.wait_for_result(site.upload_photo(sample.read_bytes()))["plates"][0]["text"] == "BP1A1234"
        assert "BP-1-A1234" in site.run_command("read", sample).stdout
    print("The installed package serves and reads.")
