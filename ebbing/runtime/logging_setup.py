"""Logs for the servers: one JSON object a line, or plain text on a terminal. They never hold a user's text."""

import logging
import sys

from pythonjsonlogger.json import JsonFormatter


def configure_logging(log_format: str | None, level: int = logging.INFO) -> None:
    handler = logging.StreamHandler()
    if log_format == "json" or (log_format is None and not sys.stderr.isatty()):
        names = {"levelname": "level", "name": "logger"}
        handler.setFormatter(
            JsonFormatter(["levelname", "name", "message"], rename_fields=names, timestamp=True)
        )
    else:
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%H:%M:%S"))
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
    logging.getLogger("ebbing").setLevel(level)
    # In an outage aiokafka logs every retry. Our own waits report it once a minute.
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    # Faust services log under the module that subclasses them.
    logging.getLogger("ebbing.streams.faust_patches").setLevel(logging.ERROR)
