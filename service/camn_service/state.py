"""What the routes share."""

from typing import Annotated

from anyio import CapacityLimiter
from fastapi import Depends, Request

from camn import inpainting
from camn.crf.cache import MemoryCache
from camn.crf.store import DEFAULT, IndexStore
from camn_service.model_pool import ModelPool
from camn_service.redis_link import RedisLink
from camn_service.result_store import ResultStore
from camn_service.settings import Settings
from camn_service.shared_results import SharedResultStore


class ServiceState:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.models = ModelPool(settings)
        self.indexes = IndexStore(settings.home)
        self.redis = RedisLink(settings.redis_url) if settings.redis_url else None
        self.lookups = MemoryCache()
        bounds = settings.result_store_mb * 2**20, settings.result_ttl_s
        self.results = (
            SharedResultStore(self.redis, *bounds) if self.redis else ResultStore(*bounds)
        )
        self.labelling = CapacityLimiter(2)
        """Full-size work. One pass uses every core; a second overlaps its decoding and encoding."""

    def warm_up(self) -> None:
        """The model comes last: once it is warm, the server says that it is ready."""
        if self.redis:
            self.redis.check()
        inpainting.warm_up()
        self.indexes.open(DEFAULT)
        self.models.warm_up()

    def close(self) -> None:
        if self.redis:
            self.redis.close()


async def _state(request: Request) -> ServiceState:
    state: ServiceState = request.app.state.service
    return state


State = Annotated[ServiceState, Depends(_state)]
