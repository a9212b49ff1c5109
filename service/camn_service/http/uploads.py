"""Receive files, as multipart fields or as the raw body, within the upload limit."""

import re
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import asynccontextmanager
from tempfile import SpooledTemporaryFile
from typing import BinaryIO, cast

from fastapi import Request
from python_multipart.multipart import parse_options_header
from starlette.datastructures import FormData, Headers, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from camn import InputError, TooLargeError

_FIELDS = ("image", "file")
_HOW = "Send one picture as the multipart file `image` (curl -F image=@photo.jpg) or as the body."
_FIRST_BOUNDARY = re.compile(rb'[\r\n]{0,4}--([^\r\n"\\]{1,250}?)(--\s*$|\r\n)')
"""No picture starts so. The bytes, not Content-Type, tell a form from a raw body."""
_PEEKED, _LONGEST_TEXT = 260, 4096
_BINARY = {"type": "string", "format": "binary"}

REQUEST_BODY = {
    "required": True,
    "description": "JPEG, PNG, WebP, AVIF, HEIC, TIFF, BMP or GIF. The bytes decide the format.",
    "content": {
        "multipart/form-data": {
            "schema": {"type": "object", "properties": {"image": _BINARY}, "required": ["image"]}
        },
        "application/octet-stream": {"schema": _BINARY},
    },
}
"""For OpenAPI. A declared parameter would make FastAPI read a raw body as a form."""

INPAINT_BODY = {
    "required": False,
    "description": "`image` is a two-tone shape or a label map; leave it out with `id`. `mask` has "
    "the same size, and its bright or its opaque part is the hole.",
    "content": {
        "multipart/form-data": {
            "schema": {"type": "object", "properties": {"image": _BINARY, "mask": _BINARY}}
        },
        "application/octet-stream": {"schema": _BINARY},
    },
}


class _WholeFormParser(MultiPartParser):
    """Starlette's parser drops a last part that has no closing boundary, and leaves it open.

    It also decodes a part that has no file name as text. Here every part is a file.
    """

    spool_max_size = 256 * 1024

    def __init__(self, boundary: bytes, chunks: AsyncIterator[bytes]) -> None:
        content_type = b'multipart/form-data; boundary="%b"' % boundary
        super().__init__(Headers(raw=[(b"content-type", content_type)]), self._to_the_end(chunks))
        self._ended = False

    def on_headers_finished(self) -> None:
        part = self._current_part
        if b"filename" not in parse_options_header(part.content_disposition)[1]:
            part.content_disposition = (part.content_disposition or b"") + b'; filename=""'
        super().on_headers_finished()

    def on_end(self) -> None:
        self._ended = True

    async def _to_the_end(self, chunks: AsyncIterator[bytes]) -> AsyncGenerator[bytes]:
        async for chunk in chunks:
            yield chunk
        if not self._ended:
            raise MultiPartException("It is cut short.")


@asynccontextmanager
async def receive_picture(request: Request, max_mb: float) -> AsyncIterator[BinaryIO]:
    """Yield the upload of a request that must have one picture and nothing else."""
    async with receive_files(request, max_mb, _HOW) as files:
        if not files:
            raise InputError(f"The request has no file. {_HOW}", "missing_picture")
        yield files["image"]


@asynccontextmanager
async def receive_files(
    request: Request, max_mb: float, how: str, others: Sequence[str] = ()
) -> AsyncIterator[dict[str, BinaryIO]]:
    """Yield the files that came, by field: `image`, which a raw body also is, and `others`.

    Over 256 KiB a file waits on disk, and goes with the block. `how` ends every error's message.
    """
    start, chunks = await _peek(_within_limit(request, max_mb))
    if boundary := _FIRST_BOUNDARY.match(start):
        try:
            form = await _WholeFormParser(boundary[1], chunks).parse()
        except MultiPartException as error:
            raise InputError(
                f"The multipart body cannot be read: {error.message} {how}", "invalid_multipart"
            ) from error
        try:
            files = _by_field(form, others, how)
            request.state.file_name = files["image"].filename if "image" in files else None
            yield {field: upload.file for field, upload in files.items()}
        finally:
            await form.close()
    else:
        with SpooledTemporaryFile(_WholeFormParser.spool_max_size) as file:
            upload = UploadFile(cast(BinaryIO, file), size=0)
            async for chunk in chunks:
                await upload.write(chunk)
            await upload.seek(0)
            yield {"image": upload.file} if upload.size else {}


def file_name(request: Request) -> str:
    """What the sender called the picture. It is only ever text in an answer."""
    return getattr(request.state, "file_name", None) or "image"


async def _peek(chunks: AsyncIterator[bytes]) -> tuple[bytes, AsyncIterator[bytes]]:
    """Return the body's first bytes, and the whole body."""
    start = b""
    async for chunk in chunks:
        start += chunk
        if len(start) >= _PEEKED:
            break

    async def whole() -> AsyncIterator[bytes]:
        yield start
        async for chunk in chunks:
            yield chunk

    return start, whole()


async def _within_limit(request: Request, max_mb: float) -> AsyncGenerator[bytes]:
    limit, received = max_mb * 2**20, 0
    refusal = TooLargeError(
        f"The upload is over the limit of {max_mb:g} MB. "
        "Send a smaller file, or raise CAMN_MAX_UPLOAD_MB.",
        "upload_too_large",
    )
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > limit:
        raise refusal
    async for chunk in request.stream():
        received += len(chunk)
        if received > limit:
            raise refusal
        yield chunk


def _by_field(form: FormData, others: Sequence[str], how: str) -> dict[str, UploadFile]:
    files: dict[str, UploadFile] = {}
    for name, part in form.multi_items():
        field = "image" if name in _FIELDS else name
        if field != "image" and field not in others:
            raise InputError(
                f"Unexpected form field {name!r}. Options go in the query string. {how}",
                "unexpected_field",
            )
        value = cast(UploadFile, part)  # the parser makes every part a file
        if _is_text(value):
            raise InputError(f"The field {name!r} is text, not a file. {how}", "missing_picture")
        if field in files:
            raise InputError(f"The form has 2 files as `{field}`. {how}", "unexpected_field")
        files[field] = value
    return files


def _is_text(part: UploadFile) -> bool:
    """Whether a part is a short text with no file name: a path, as from curl without its @."""
    if part.filename or not 0 < (part.size or 0) <= _LONGEST_TEXT:
        return False
    data = part.file.read()
    part.file.seek(0)
    try:
        return data.decode().isprintable()
    except UnicodeDecodeError:
        return False
