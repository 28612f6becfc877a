"""`ebbing rebuild`: takes each partition in turn, and mends it or writes it anew. It is safe to interrupt."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import AsyncExitStack

from ebbing.agents import once_reachable, wall_clock
from ebbing.memory import embedded_text
from ebbing.models import Vectors
from ebbing.schemas import Memory, Misconfigured
from ebbing.stores import Ledgers, Meta, size
from ebbing.streams import Owner, Parts, create_topics, topic_names

from ..existing_store import existing_cluster, existing_folder
from ..runtime.cluster.claims import retire_former, running_roles
from ..settings import Settings
from ..wiring import Wiring

Progress = Callable[[Iterable[int], int], Iterable[int]]


async def rebuild(
    settings: Settings,
    *,
    replace: bool = False,
    accept_loss: bool = False,
    progress: Progress = lambda partitions, total: partitions,
) -> Counter[str]:
    """Returns how many of each thing the store now holds."""
    async with AsyncExitStack() as stack:
        wiring = Wiring(settings, stack, wall_clock)
        if not settings.kafka:
            return await _reembed(settings, stack, wiring, replace)
        await wiring.embedder.check()
        parts = await _parts(settings, stack, wiring)
        for partition in progress(range(parts.log.partitions), parts.log.partitions):
            await _require_no_workers(settings)
            await _rewrite(parts, partition, replace, accept_loss)
        return _held(parts.projection.ledgers, parts.projection.users())


async def _reembed(settings: Settings, stack: AsyncExitStack, wiring: Wiring, replace: bool) -> Counter[str]:
    if not replace:
        raise Misconfigured(
            "a data folder has no topic to be rebuilt from; `--replace` re-embeds it in place"
        )
    store, embedder = existing_folder(settings, stack), wiring.embedder
    meta = store.meta or Meta(embedder=embedder.name)
    await embedder.check()

    async def embed(bodies: list[str]) -> Vectors:
        return await embedder.embed([embedded_text(Memory.model_validate_json(body)) for body in bodies])

    return Counter(memories=await store.reembed(embed, meta.changed(embedder=embedder.name)))


async def _require_no_workers(settings: Settings) -> None:
    if alive := await running_roles(settings):
        raise Misconfigured(
            f"workers are running ({', '.join(alive)}): stop them first. One that was killed counts for 10 s more"
        )


async def _parts(settings: Settings, stack: AsyncExitStack, wiring: Wiring) -> Parts:
    connection, topics = settings.connection, settings.topics
    await _require_no_workers(settings)
    if topics["changes"] not in await topic_names(connection):
        raise Misconfigured(f"topic {topics['changes']} does not exist. Nothing was dropped")
    await once_reachable(create_topics, connection, topics, settings.replication)
    store = await existing_cluster(settings, stack)
    await retire_former(settings, store)
    return store.parts(settings, wiring)


async def _rewrite(parts: Parts, partition: int, replace: bool, accept_loss: bool) -> None:
    async with Owner.taking(parts, partition, {}, anew=replace) as owner:
        keeper = owner.keeper
        filled = await keeper.fill()
        if keeper.lost and not accept_loss:
            raise Misconfigured(
                f"the changes topic has lost records, and the store lacks them too: {len(keeper.lost)} user(s) of"
                f" partition {partition} cannot be restored whole. Nothing of theirs was dropped."
                " `--accept-loss` goes on with what is left"
            )
        await keeper.accept_loss()
        await keeper.complete(filled)
        await keeper.drop_former()


def _held(ledgers: Ledgers, users: Iterator[str]) -> Counter[str]:
    held = Counter(users=0, memories=0, outcomes=0)
    for ledger in map(ledgers.get, users):
        held.update(users=1, memories=size(ledger, ["memory"]), outcomes=size(ledger, ["outcome"]))
    return held
