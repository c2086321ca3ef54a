"""The `dstreams` command."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(
    help="Spark Streaming's model in Python, with no JVM.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


@app.command(context_settings={"allow_interspersed_args": False})
def run(
    script: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="The job to run.")],
    args: Annotated[list[str] | None, typer.Argument(help="Passed on to the script.")] = None,
    master: Annotated[
        str | None, typer.Option(help="local[N], local[*] or inline. Overrides the script's.")
    ] = None,
    drain: Annotated[
        bool, typer.Option("--drain", help="Process the input that exists now, then stop.")
    ] = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on from the job's checkpoint, if it has one.")
    ] = False,
    conf: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="A setting. May be repeated.")
    ] = None,
) -> None:
    """Run a script, with `pyspark` imports resolving to dstreams."""
    from dstreams.cli.script import run_script
    from dstreams.rdd import conf as settings

    for setting in conf or []:
        key, equals, value = setting.partition("=")
        if not (key and equals):
            raise typer.BadParameter(f"{setting!r} is not KEY=VALUE.", param_hint="--conf")
        settings.defaults[key] = value
    settings.defaults.setdefault("spark.app.name", script.name)
    if master:
        settings.overrides["spark.master"] = master
    if drain:
        settings.overrides["dstreams.drain"] = "true"
    if resume:
        settings.overrides["dstreams.resume"] = "true"
    raise typer.Exit(run_script(script, args or []))


@app.command()
def demo(
    seconds: Annotated[
        float | None, typer.Option(min=0, help="Stop after this long, instead of at Ctrl-C.")
    ] = None,
) -> None:
    """Watch a live job: visits and top pages, from generated web logs."""
    from dstreams.cli.demo import run_demo

    run_demo(seconds)


def main() -> None:
    app(prog_name="dstreams")
