"""What is known of the request in hand, for its log line and its metrics."""

from contextvars import ContextVar
from dataclasses import dataclass, field


@dataclass
class Trace:
    request_id: str
    stages: dict[str, float] = field(default_factory=dict)
    """Seconds."""
    error_code: str | None = None


current_trace: ContextVar[Trace | None] = ContextVar("trace", default=None)


def record_stage(stage: str, seconds: float) -> None:
    if trace := current_trace.get():
        trace.stages[stage] = seconds


def record_error(code: str) -> None:
    if trace := current_trace.get():
        trace.error_code = code
