"""camn serve."""

import socket
from typing import Annotated

import typer

from camn import InputError
from camn.runtime.store import ModelStore
from camn_service.memory import release_free_memory
from camn_service.settings import load_settings


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
) -> None:
    """Serve the REST API. The first start fetches a backbone and generates the default index."""
    import uvicorn  # the other commands start faster without the web stack

    from camn import inpainting
    from camn.crf.store import DEFAULT, IndexStore
    from camn_service.app import create_app

    settings = load_settings()
    settings.apply_pixel_limit()
    # In the foreground, so that the progress bar has the terminal and Ctrl-C stops the download.
    ModelStore(settings.home).open(settings.default_model)
    # Before the port opens, so that no request waits for either.
    typer.echo("Preparing /inpaint. The first start compiles it and makes its index.", err=True)
    inpainting.warm_up()
    IndexStore(settings.home).open(DEFAULT)
    release_free_memory()
    failures: list[Exception] = []

    def stop(error: Exception) -> None:
        failures.append(error)
        server.should_exit = True

    server = uvicorn.Server(uvicorn.Config(create_app(settings, on_failure=stop)))
    with _listen(host, port) as listener:
        address = f"[{host}]" if listener.family == socket.AF_INET6 else host
        url = f"http://{address}:{listener.getsockname()[1]}"
        typer.echo(f"camn listens on {url} (API reference: {url}/docs)", err=True)
        server.run([listener])
    if failures:
        raise failures[0]


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. "
            "Choose another --host or --port."
        ) from error
    # Connections inherit this. Without it, small answers wait 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
