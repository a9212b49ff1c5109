"""What the routes share."""

from typing import Annotated

from anyio import CapacityLimiter
from fastapi import Depends, Request

from camn_service.model_pool import ModelPool
from camn_service.result_store import ResultStore
from camn_service.settings import Settings


class ServiceState:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.models = ModelPool(settings)
        self.results = ResultStore(settings.result_store_mb * 2**20, settings.result_ttl_s)
        self.labelling = CapacityLimiter(2)
        """Full-size work. One pass uses every core; a second overlaps its decoding and encoding."""


async def _state(request: Request) -> ServiceState:
    state: ServiceState = request.app.state.service
    return state


State = Annotated[ServiceState, Depends(_state)]
