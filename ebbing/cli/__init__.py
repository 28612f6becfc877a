"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import io
import sys

import typer

from . import demo, evaluate, mcp, operate, reading, servers, transfer, writing

app = typer.Typer(
    help="Long-term memory for chat agents that knows what to forget.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(demo.demo)
app.command()(transfer.ingest)
app.command()(reading.recall)
app.command()(reading.explain)
app.command()(reading.memories)
app.command()(reading.history)
app.command()(reading.forecast)
app.command()(reading.hits)
app.command()(reading.tail)
app.command()(writing.remember)
app.command()(writing.correct)
app.command()(writing.pin)
app.command()(writing.feedback)
app.command()(writing.restore)
app.command()(writing.end_session)
app.command()(writing.forget)
app.command()(writing.erase)
app.command()(transfer.export)
app.command("import")(transfer.import_)
app.command()(servers.serve)
app.command()(servers.worker)
app.command()(servers.download)
app.command()(operate.doctor)
app.command()(operate.rebuild)
app.command()(operate.sweep)
app.add_typer(operate.dead_letters, name="dead-letters")
app.command()(mcp.mcp)
app.command("eval")(evaluate.evaluate)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal may lack a user's alphabet
    app(prog_name="ebbing")
