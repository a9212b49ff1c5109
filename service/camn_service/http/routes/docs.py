"""GET /docs: Swagger UI, from the files of the package fastapi-offline. It needs no API key."""

from importlib.resources import files

from fastapi import APIRouter, Response
from fastapi.openapi.docs import get_swagger_ui_html
from starlette.exceptions import HTTPException

router = APIRouter(include_in_schema=False)

_ASSETS = {
    "swagger-ui-bundle.js": "text/javascript",
    "swagger-ui.css": "text/css",
    "favicon.png": "image/png",
}

PATHS = {"/docs", "/openapi.json", *(f"/docs/{name}" for name in _ASSETS)}


@router.get("/docs")
def api_reference() -> Response:
    """Return the page. Its URLs are relative, so it loads behind a proxy's path prefix."""
    page = get_swagger_ui_html(
        title="camn's API",
        openapi_url="openapi.json",
        swagger_js_url="docs/swagger-ui-bundle.js",
        swagger_css_url="docs/swagger-ui.css",
        swagger_favicon_url="docs/favicon.png",
        swagger_ui_parameters={"validatorUrl": None},
    )
    page.headers["Content-Security-Policy"] = "frame-ancestors 'none'"  # its buttons can delete
    return page


@router.get("/docs/{name}")
def api_reference_asset(name: str) -> Response:
    """Return Swagger UI's script, style sheet or icon."""
    if name not in _ASSETS:
        raise HTTPException(404)
    content = (files("fastapi_offline") / "static" / name).read_bytes()
    return Response(content, headers={"Cache-Control": "max-age=3600"}, media_type=_ASSETS[name])
