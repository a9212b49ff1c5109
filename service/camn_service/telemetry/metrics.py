"""The Prometheus metrics of one app. Every label comes from a short fixed list."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from camn_service.scheduler.work_queue import WorkQueue
from camn_service.telemetry.traces import Trace

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120)


class Metrics:
    def __init__(self, queue: WorkQueue) -> None:
        registry = self.registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def histogram(name: str, meaning: str, *labels: str) -> Histogram:
            return Histogram(name, meaning, labels, registry=registry, buckets=_SECONDS)

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(name, meaning, labels, registry=registry)

        self._requests = histogram(
            "camn_request_duration_seconds", "Whole requests.", "method", "route", "status"
        )
        self._stages = histogram("camn_stage_duration_seconds", "Their parts.", "route", "stage")
        self._errors = Counter("camn_errors", "Answers with an error.", ["code"], registry=registry)
        self._lookups = Counter(
            "camn_cache_lookups",
            "Look-ups in the shape indexes.",
            ["backend", "outcome"],
            registry=registry,
        )
        self.batch_size = Histogram(
            "camn_batch_size", "Pictures a backbone pass.", registry=registry, buckets=(1, 2, 4, 8)
        )
        self.provider = gauge("camn_provider_info", "What runs the models.", "device", "provider")
        self.redis_up = gauge("camn_redis_up", "1 if Redis is set and its last call was answered.")
        self.damaged_models = gauge("camn_damaged_models", "Those found so far.")
        gauge("camn_queue_depth", "Requests that wait.").set_function(lambda: len(queue.waiting))
        gauge("camn_queue_running", "Requests at work.").set_function(lambda: len(queue.running))
        gauge("camn_queue_memory_bytes", "The estimates of the requests at work.").set_function(
            lambda: queue.reserved_memory
        )
        for backend in ("memory", "redis"):
            self.count_lookups(backend, 0, 0)

    def count_request(
        self, method: str, route: str, status: int, seconds: float, trace: Trace
    ) -> None:
        self._requests.labels(method, route, status).observe(seconds)
        for stage, stage_seconds in trace.stages.copy().items():
            self._stages.labels(route, stage).observe(stage_seconds)
        if trace.error_code:
            self._errors.labels(trace.error_code).inc()

    def count_lookups(self, backend: str, hits: int, misses: int) -> None:
        self._lookups.labels(backend, "hit").inc(hits)
        self._lookups.labels(backend, "miss").inc(misses)
