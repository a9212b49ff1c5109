"""The server's log on stderr: one JSON object a line, or text on a terminal."""

import json
import logging
import sys
from datetime import UTC, datetime
from typing import Any

from camn_service.settings import Settings
from camn_service.telemetry.traces import current_trace


def configure_logging(settings: Settings) -> None:
    """Send the log to stderr, in the configured format and at the configured level.

    The level applies to camn's own loggers. Other libraries stay at WARNING, because their debug
    lines quote the input that they parse.
    """
    as_text = settings.log_format == "text" or (
        settings.log_format == "auto" and sys.stderr.isatty()
    )
    handler = logging.StreamHandler()
    handler.setFormatter(TextFormatter() if as_text else JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in ("camn", "camn_service"):
        logging.getLogger(name).setLevel(settings.log_level.upper())
    logging.getLogger("camn_service.cli").setLevel(logging.INFO)  # always log the server's URL


class JsonFormatter(logging.Formatter):
    """Formats a record as one JSON object, with the request id and any extra `fields`."""

    def format(self, record: logging.LogRecord) -> str:
        """Return the record as one line of JSON."""
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **_fields(record),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)


class TextFormatter(logging.Formatter):
    """Formats a record as text, for a terminal."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        """Return the time, level and message, then any error code, duration and request id."""
        fields = _fields(record)
        shown = (
            f"{name}={fields[name]}" for name in ("code", "ms", "request_id") if name in fields
        )
        time = self.formatTime(record, "%H:%M:%S")
        return " ".join([time, f"{record.levelname:7}", record.getMessage(), *shown])


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    trace = current_trace.get()
    return ({"request_id": trace.request_id} if trace else {}) | getattr(record, "fields", {})
