"""The subcommands of `camn`."""
