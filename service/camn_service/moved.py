"""Old module paths mapped to their current ones, in the form that `alias_modules` takes."""

from typing import Literal

# Released type aliases of --ignore and --kind, kept only so that old imports work.
Ignore = str | None
KindOption = Literal["auto", "shape", "labels"]

MOVED = {
    "camn_service.admission": "camn_service.http.admission",
    "camn_service.app": "camn_service.http.app",
    "camn_service.commands": "",
    "camn_service.commands.console": "camn_service.cli.console",
    "camn_service.commands.doctor": "camn_service.cli.doctor",
    "camn_service.commands.evaluate": "camn_service.cli.evaluate",
    "camn_service.commands.inpainting": """
        camn_service.cli.inpainting
        build=camn_service.cli.indexes:build
        index_app=camn_service.cli.indexes:app
        Ignore=camn_service.moved:Ignore
        KindOption=camn_service.moved:KindOption
    """,
    "camn_service.commands.segment": "camn_service.cli.segment",
    "camn_service.commands.serve": "camn_service.cli.serve",
    "camn_service.commands.training": "camn_service.cli.training",
    "camn_service.diagnosis": "camn_service.cli.diagnosis",
    "camn_service.errors": "camn_service.http.errors camn_service.scheduler.work_queue",
    "camn_service.estimates": "camn_service.scheduler.estimates",
    "camn_service.logs": "camn_service.telemetry.logs",
    "camn_service.lookup_cache": "camn_service.storage.lookup_cache",
    "camn_service.memory": "camn_service.scheduler.memory",
    "camn_service.metrics": "camn_service.telemetry.metrics",
    "camn_service.middleware": "",
    "camn_service.middleware.auth": "camn_service.http.middleware.auth",
    "camn_service.middleware.lingering": """
        camn_service.http.middleware.body_drain
        Lingering=camn_service.http.middleware.body_drain:BodyDrain
    """,
    "camn_service.middleware.observing": """
        camn_service.http.middleware.request_log
        Observing=camn_service.http.middleware.request_log:RequestLog
    """,
    "camn_service.middleware.upload_guard": "camn_service.http.middleware.upload_guard",
    "camn_service.model_pool": "camn_service.storage.model_pool",
    "camn_service.options": """
        camn_service.http.options
        AttentionOptions=camn_service.http.options:AttentionQuery
        InpaintOptions=camn_service.http.options:InpaintQuery
        ModelOptions=camn_service.http.options:HuggingFaceQuery
        ResultOptions=camn_service.http.options:ResultQuery
        SegmentOptions=camn_service.http.options:SegmentQuery
    """,
    "camn_service.redis_link": "camn_service.storage.redis_link",
    "camn_service.responses": "camn_service.http.responses",
    "camn_service.result_store": "camn_service.storage.result_store",
    "camn_service.routes": "",
    "camn_service.routes.attention": "camn_service.http.routes.attention",
    "camn_service.routes.huggingface": "camn_service.http.routes.huggingface",
    "camn_service.routes.inpaint": """
        camn_service.http.routes.inpaint
        list_indexes=camn_service.http.routes.indexes:list_indexes
    """,
    "camn_service.routes.page": "camn_service.http.routes.page",
    "camn_service.routes.segment": "camn_service.http.routes.segment",
    "camn_service.routes.status": "camn_service.http.routes.status",
    "camn_service.schemas": "camn_service.http.schemas",
    "camn_service.server": "camn_service.http.server",
    "camn_service.shared_results": "camn_service.storage.shared_results",
    "camn_service.state": "camn_service.http.state",
    "camn_service.tracing": "camn_service.telemetry.traces",
    "camn_service.uploads": "camn_service.http.uploads",
    "camn_service.work_queue": "camn_service.scheduler.work_queue",
}
