"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import typer

from . import evaluate, servers

app = typer.Typer(
    help="Long-term memory for chat agents that knows what to forget.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(servers.serve)
app.command()(servers.worker)
app.command("eval")(evaluate.evaluate)


def main() -> None:
    app(prog_name="ebbing")
