"""`vlashift serve`."""

import os
import threading
from contextlib import closing
from typing import Any

from vlashift.agents.processes import CrashNotice
from vlashift.agents.remote.connection import API_KEY_VARIABLE
from vlashift.agents.serving import DEFAULT_HOST, make_server
from vlashift.cli.common.command import Command


def run(**options: Any) -> None:
    """Put a policy behind the openpi protocol."""
    options.setdefault("key", os.environ.get(API_KEY_VARIABLE))
    server = make_server(**options)
    with closing(CrashNotice()) as notice:
        notice.set(f"error: the server died while it ran policy {options['policy']}; with --python it outlives a crash")
        address = f"{options.get('host', DEFAULT_HOST)}:{server.socket.getsockname()[1]}"
        print(f"Serving {options['policy']} at openpi://{address}", flush=True)
        # The clients' threads inherit this one's being a daemon, so a stuck call does not hold up the exit.
        thread = threading.Thread(target=server.serve_forever, daemon=True)
        thread.start()
        thread.join()


COMMAND = Command(
    "serve",
    run,
    example="--policy absvla --port 8000",
    forwards_to=make_server,
    overrides={"frame": {"nargs": 6, "action": "store", "metavar": ("X", "Y", "Z", "ROLL", "PITCH", "YAW")}},
)
