"""Every error leaves as JSON: {"error": ..., "code": ...}."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from camn import errors
from camn_service.schemas import ErrorBody

_STATUS: dict[type[errors.CamnError], int] = {
    errors.TooLargeError: 413,
    errors.UnsupportedFormatError: 415,
    errors.NotFoundError: 404,
    errors.InputError: 422,
    errors.UnavailableError: 503,
}
_MEANING = {
    404: "No such model or index, or the result id is unknown or has expired.",
    413: "The upload, the picture or the hole is over a limit, which the message names.",
    415: "The file is not a picture in a supported format.",
    422: "An option is wrong, or a file is missing, damaged or of the wrong kind.",
    503: "A model or an index is not loaded yet or cannot be, or Redis is needed and is down.",
}


def error_responses(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """Describe a route's errors for OpenAPI."""
    return {status: {"model": ErrorBody, "description": _MEANING[status]} for status in statuses}


def add_error_handlers(app: FastAPI) -> None:
    @app.exception_handler(errors.CamnError)
    async def known(request: Request, error: errors.CamnError) -> JSONResponse:
        status = next((code for kind, code in _STATUS.items() if isinstance(error, kind)), 500)
        headers = {"Retry-After": "5"} if status == 503 else None
        return _response(status, str(error), error.code, headers)

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> JSONResponse:
        faults = " ".join(_describe(fault, request) for fault in error.errors())
        return _response(422, faults, "invalid_option")

    @app.exception_handler(HTTPException)
    async def routing(request: Request, error: HTTPException) -> JSONResponse:
        message = f"{request.method} {request.url.path}: {error.detail}. /docs lists the routes."
        code = HTTPStatus(error.status_code).name.lower()
        return _response(error.status_code, message, code, error.headers)

    @app.exception_handler(ClientDisconnect)
    async def left(request: Request, error: ClientDisconnect) -> JSONResponse:
        return _response(
            400, "The upload stopped before its end. Send it again.", "upload_cut_short"
        )

    @app.exception_handler(Exception)
    async def unexpected(request: Request, error: Exception) -> JSONResponse:
        return _response(500, "A fault in the server. Its log has the details.", "internal_error")


def _describe(fault: Mapping[str, Any], request: Request) -> str:
    name = fault["loc"][1]
    if fault["type"] == "extra_forbidden":
        operation = request.app.openapi()["paths"][request.scope["route"].path]
        parameters = operation[request.method.lower()]["parameters"]
        known = ", ".join(each["name"] for each in parameters if each["in"] == "query")
        return f"Unknown option {name!r}. This route takes: {known}."
    if fault["type"] == "missing":
        return f"The option {name!r} is missing. Add it to the query string."
    return f"The option {name!r} is {fault['input']!r}. {fault['msg']}."


def _response(
    status: int, message: str, code: str, headers: Mapping[str, str] | None = None
) -> JSONResponse:
    return JSONResponse(ErrorBody(error=message, code=code).model_dump(), status, headers)
