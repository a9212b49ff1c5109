"""The entry point of `python -m camn_service`."""

from camn_service.cli import main

main()
