"""The routes that ask."""

from typing import Annotated

from fastapi import Response

from ebbing.agents import as_shown
from ebbing.schemas import ListedDeadLetter, Memory, Reply

from . import answers
from .answers import api_router, as_json
from .parameters import Context, Explain, Exported, Forecast, Listing, QueryBody, Reading, Search
from .reading import IN_QUERY, Ebbing, PathId

router = api_router("Read")
_MEMORY = "/users/{user_id}/memories/{memory_id}"


def _page(reply: Reply) -> Response:
    return as_json({"memories": reply.memories, "next_cursor": reply.next_cursor})


@router.get("/users/{user_id}/context", response_model=answers.PromptContext)
async def get_context(user_id: PathId, options: Annotated[Context, IN_QUERY], client: Ebbing) -> Response:
    """Text for a prompt: safety facts, standing instructions, who the user is, and the best matches."""
    return as_json((await client.ask(options.query("context", user_id=user_id))).wire())


@router.get("/memories/search", response_model=answers.Results)
async def search(options: Annotated[Search, IN_QUERY], client: Ebbing) -> Response:
    """Only the memories that match, best first."""
    return as_json({"results": (await client.ask(options.query("search"))).memories})


@router.get("/users/{user_id}/memories", response_model=answers.Page)
async def list_memories(user_id: PathId, options: Annotated[Listing, IN_QUERY], client: Ebbing) -> Response:
    """A page of memories, newest first."""
    return _page(await client.ask(options.query("list", user_id=user_id, top_n=options.limit)))


@router.get(_MEMORY)
async def get_memory(
    user_id: PathId, memory_id: PathId, options: Annotated[Reading, IN_QUERY], client: Ebbing
) -> Memory:
    """One memory, whatever its status."""
    reply = await client.ask(options.query("history", user_id=user_id, memory_id=memory_id))
    return next(memory for memory in reply.memories or () if memory.id == memory_id)


@router.get(_MEMORY + "/history", response_model=answers.Versions)
async def get_history(
    user_id: PathId, memory_id: PathId, options: Annotated[Reading, IN_QUERY], client: Ebbing
) -> Response:
    """The memory with its earlier and later versions."""
    reply = await client.ask(options.query("history", user_id=user_id, memory_id=memory_id))
    return as_json({"memories": reply.memories})


@router.get(_MEMORY + "/explain", response_model=answers.Explanation)
async def explain(
    user_id: PathId, memory_id: PathId, options: Annotated[Explain, IN_QUERY], client: Ebbing
) -> Response:
    """Why the memory is, or is not, in the context for a query."""
    reply = await client.ask(options.query("explain", user_id=user_id, memory_id=memory_id))
    return as_json({"explanation": reply.explanation, "memory": next(iter(reply.memories or ()), None)})


@router.get("/users/{user_id}/forecast", response_model=answers.Page)
async def forecast(user_id: PathId, options: Annotated[Forecast, IN_QUERY], client: Ebbing) -> Response:
    """What will be evicted by `at` unless it is recalled or stated again, soonest first."""
    return _page(await client.ask(options.query("forecast", user_id=user_id, top_n=options.limit)))


@router.get("/users/{user_id}/export", response_model=Exported)
async def export(user_id: PathId, client: Ebbing) -> Response:
    """Every memory, whatever its status, exactly as stored. `import` takes this document."""
    return as_json({"memories": await client.export(user_id)})


@router.get("/users/{user_id}/hits")
async def get_hits(user_id: PathId, client: Ebbing) -> answers.Hits:
    """How often each memory was recalled, in the current window and the one before."""
    return answers.Hits(hits=await client.hits(user_id))


@router.get("/dead-letters")
async def get_dead_letters(client: Ebbing) -> answers.DeadLetters:
    """The records that could not be processed, each with its cause."""
    letters = [as_shown(ListedDeadLetter(**dict(letter))) for letter in await client.dead_letters()]
    return answers.DeadLetters(dead_letters=letters)


@router.post("/queries", response_model=Reply)
async def send_query(query: QueryBody, client: Ebbing) -> Response:
    """Any query, as on the `queries` topic. It keeps long or private text out of the URL."""
    return as_json((await client.ask(query)).wire())
