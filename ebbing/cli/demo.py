"""`ebbing demo`."""

from typing import Annotated

import typer

from .common import run


def demo(
    llm: Annotated[
        bool, typer.Option("--llm", help="Use the configured LLM, not the local extractor.")
    ] = False,
) -> None:
    """Play six months of conversation: embedded, or on Kafka and Weaviate if they are set."""

    async def work() -> None:
        import logging

        from ..runtime.logging_setup import configure_logging
        from ..settings import Settings
        from .render import show
        from .story import run_demo

        configure_logging("text", logging.WARNING)
        local = {"openai_api_key": None, "openai_base_url": None, "embedding_model": None, "extractor": None}
        await run_demo(Settings.load().model_copy(update={} if llm else local), show)

    run(work())
