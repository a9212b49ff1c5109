"""The Prometheus metrics of one app. Label values come from short fixed lists."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from camn_service.scheduler.work_queue import WorkQueue
from camn_service.telemetry.traces import Trace

_DURATION_BUCKETS_S = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120)


class Metrics:
    """The service's counters, gauges and histograms, in a registry of their own."""

    def __init__(self, queue: WorkQueue) -> None:
        registry = self.registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def histogram(name: str, description: str, *labels: str) -> Histogram:
            return Histogram(
                name, description, labels, registry=registry, buckets=_DURATION_BUCKETS_S
            )

        def gauge(name: str, description: str, *labels: str) -> Gauge:
            return Gauge(name, description, labels, registry=registry)

        self._requests = histogram(
            "camn_request_duration_seconds", "Request duration.", "method", "route", "status"
        )
        self._stages = histogram(
            "camn_stage_duration_seconds", "Duration of a request's stages.", "route", "stage"
        )
        self._errors = Counter("camn_errors", "Error responses.", ["code"], registry=registry)
        self._lookups = Counter(
            "camn_cache_lookups",
            "Cache hits and misses of shape index look-ups.",
            ["backend", "outcome"],
            registry=registry,
        )
        self.batch_size = Histogram(
            "camn_batch_size",
            "Pictures per backbone pass.",
            registry=registry,
            buckets=(1, 2, 4, 8),
        )
        self.provider = gauge(
            "camn_provider_info",
            "The default model's device and execution provider.",
            "device",
            "provider",
        )
        self.redis_up = gauge("camn_redis_up", "1 if Redis is set, and takes reads and writes.")
        self.model_memory = gauge(
            "camn_model_memory_bytes", "Estimated memory of the loaded models and indexes."
        )
        self.damaged_models = gauge("camn_damaged_models", "Damaged models found so far.")
        gauge("camn_queue_depth", "Queued requests.").set_function(lambda: len(queue.waiting))
        gauge("camn_queue_running", "Running requests.").set_function(lambda: len(queue.running))
        gauge("camn_queue_memory_bytes", "Estimated memory of the running requests.").set_function(
            lambda: queue.reserved_memory
        )
        for backend in ("memory", "redis"):
            self.count_lookups(backend, 0, 0)

    def count_request(
        self, method: str, route: str, status: int, seconds: float, trace: Trace
    ) -> None:
        """Record a finished request's duration, its stages' durations and any error code."""
        self._requests.labels(method, route, status).observe(seconds)
        for stage, stage_seconds in trace.stages.copy().items():
            self._stages.labels(route, stage).observe(stage_seconds)
        if trace.error_code:
            self._errors.labels(trace.error_code).inc()

    def count_lookups(self, backend: str, hits: int, misses: int) -> None:
        """Add to the hit and miss counts of the shape index's look-up cache."""
        self._lookups.labels(backend, "hit").inc(hits)
        self._lookups.labels(backend, "miss").inc(misses)
