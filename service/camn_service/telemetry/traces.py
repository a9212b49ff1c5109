"""Per-request context, collected for the request's log line and metrics."""

from contextvars import ContextVar
from dataclasses import dataclass, field


@dataclass
class Trace:
    """One request's id, stage durations, error code and memory estimate."""

    request_id: str
    stages: dict[str, float] = field(default_factory=dict)
    """The duration of each stage, in seconds."""
    error_code: str | None = None
    estimate: int = 0
    """The bytes that the queue reserved for it."""


current_trace: ContextVar[Trace | None] = ContextVar("trace", default=None)


def record_stage(stage: str, seconds: float) -> None:
    """Store a stage's duration in the current request's trace, if there is one."""
    if trace := current_trace.get():
        trace.stages[stage] = seconds


def record_estimate(memory: int) -> None:
    """Store a job's reserved bytes in the current request's trace, if there is one."""
    if trace := current_trace.get():
        trace.estimate = max(trace.estimate, memory)


def record_error(code: str) -> None:
    """Store an error code in the current request's trace, if there is one."""
    if trace := current_trace.get():
        trace.error_code = code
