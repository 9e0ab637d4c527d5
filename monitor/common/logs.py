"""Sets up logging to stderr, as plain lines or as one JSON object a line."""

import json
import logging

from monitor.common.errors import presentable
from monitor.common.urls import with_urls_redacted
from storage.records import iso_time


class _Plain(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        super().format(record)
        # Indented, so that a name in a traceback cannot pass for a record either.
        traceback = (f"  {line}" for line in (record.exc_text or "").split("\n") if line)
        return "\n".join(map(presentable, (self.formatMessage(record), *traceback)))


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(
            {
                "time": iso_time(record.created),
                "level": record.levelname.lower(),
                "logger": record.name,
                "message": with_urls_redacted(super().format(record)),
            }
        )


def set_up_logging(form: str = "plain") -> None:
    plain = _Plain("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S%z")
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if form == "json" else plain)
    # Libraries stay quiet: httpx would log webhook URLs, which hold secrets.
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
    logging.captureWarnings(form == "json")
    for package in ("monitor", "alerts", "storage"):
        logging.getLogger(package).setLevel(logging.INFO)
