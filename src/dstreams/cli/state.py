"""The `dstreams state` commands."""

import typer

app = typer.Typer(help="Look at the state in a checkpoint.", no_args_is_help=True)
