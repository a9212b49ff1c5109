"""The web page and its static files. They need no API key; the page's data comes from the API."""

from pathlib import Path

from fastapi import APIRouter, Response
from starlette.exceptions import HTTPException

router = APIRouter(include_in_schema=False)

_FOLDER = Path(__file__).parents[2] / "web"
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
"""Listed here because `mimetypes` reads Windows's registry, which can be wrong for scripts."""
_STATIC = {
    path.relative_to(_FOLDER).as_posix(): path
    for path in _FOLDER.rglob("*")
    if path.suffix in _MEDIA_TYPES
}
_HEADERS = {
    "Cache-Control": "no-cache",
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' blob:; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
}

PATHS = {"/", *(f"/static/{name}" for name in _STATIC)}


@router.get("/")
def page() -> Response:
    """Return the web page."""
    return Response((_FOLDER / "index.html").read_bytes(), headers=_HEADERS, media_type="text/html")


@router.get("/static/{name:path}")
def static_file(name: str) -> Response:
    """Return one of the page's scripts, style sheets or icons."""
    if name not in _STATIC:
        raise HTTPException(404)
    path = _STATIC[name]
    return Response(path.read_bytes(), headers=_HEADERS, media_type=_MEDIA_TYPES[path.suffix])
