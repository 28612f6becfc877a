"""`ebbing mcp`."""

from typing import Annotated

import typer

from .common import Data, Url, run


def mcp(
    user: Annotated[str, typer.Option(envvar="EBBING_USER", help="The one user whom the tools act for.")],
    data: Data = None,
    url: Url = None,
) -> None:
    """Serve remember, recall and forget to an MCP host, over stdio."""

    async def work() -> None:
        from ..connecting import connect
        from ..mcp.server import build_server
        from ..runtime.logging_setup import configure_logging
        from ..settings import Settings

        settings = Settings.load(data=data, url=url)
        client = connect(settings)
        server = build_server(client, user)
        configure_logging(settings.log_format)
        async with client:
            await server.run_stdio_async()

    run(work())
