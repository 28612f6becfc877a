"""The store's format and embedding model, and the one writer of a data folder."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from ebbing import Embedded, Settings
from ebbing.schemas import Misconfigured
from ebbing.stores import (
    FILE_NAME,
    Database,
)

FIXTURES = Path(__file__).parents[2] / "fixtures"
STATUSES = {
    "I live in Graz.": "superseded",
    "I moved to Malmö.": "active",
    "I am allergic to walnuts.": "active",
    "Waiting for a parcel.": "evicted",
}


def restored(deployment, name):
    deployment.settings.data.mkdir()
    with closing(sqlite3.connect(deployment.settings.data / FILE_NAME)) as connection:
        connection.executescript((FIXTURES / name).read_text(encoding="utf-8"))
    return deployment


@pytest.fixture
def format_1(folder):
    return restored(folder, "format-1.sql")


def rows_of(deployment, condition):
    with closing(sqlite3.connect(deployment.settings.data / FILE_NAME)) as connection:
        sql = f"SELECT user_id, key, kind, due, tags, vector, body FROM rows WHERE {condition}"
        return set(connection.execute(sql))


async def test_a_later_format_is_refused(folder):
    async with folder.client():
        pass
    with closing(Database(folder.settings.data)) as database:
        database.query("UPDATE rows SET body = ? WHERE kind = 'meta'", '{"format": 3, "models": []}')
    with pytest.raises(Misconfigured, match=r"format 3.*upgrade"):
        await folder.client().__aenter__()


async def test_every_row_of_a_format_1_folder_is_kept_whole(format_1, clock):
    records = "kind IN ('active', 'closed', 'outcome', 'note')"
    before = rows_of(format_1, records)
    assert {kind for _, _, kind, *_ in before} == {"active", "closed", "outcome", "note"}
    async with Embedded(Settings.load(data=format_1.settings.data), clock=clock) as client:
        assert (await client._store.ledger("bob")).erased and client._store.meta.format == 2
    assert rows_of(format_1, records) >= before and not rows_of(format_1, "kind = 'spent'")


async def test_a_format_1_folders_unfinished_decision_is_carried_out_once(folder, clock):
    async with Embedded(
        Settings.load(data=restored(folder, "format-1-unfinished.sql").settings.data), clock=clock
    ) as client:
        await client.settle()
        assert {m.fact: m.status for m in await client.export("ann")}.items() == {*[*STATUSES.items()][:2]}
        events = [change async for change in client.kept_changes("ann")]
        assert [change.data.seq for change in events] == list(range(1, len(events) + 1))
        assert [change.data.turn_id for change in events if change.verb == "applied"] == ["1", "2"]


async def test_a_format_1_folder_goes_on_where_it_stopped(format_1, clock):
    async with Embedded(Settings.load(data=format_1.settings.data), clock=clock) as client:
        await client.settle()
        before = await client.export("ann")
        assert {m.fact: m.status for m in before} == STATUSES | {"I play the oboe.": "active"}
        again = {"role": "user", "content": "I live in Graz.", "turn_id": "1"}
        await client.add(again, user_id="ann", session_id="s", wait=True)
        assert await client.export("ann") == before
        assert await client.export("bob") == []
        assert (await client.search("ann", "Where did I move to?"))[0].fact == "I moved to Malmö."
        async with client.changes("bob", from_start=True) as events:
            assert (await anext(events)).verb == "erased"


async def test_a_second_writer_is_refused_until_the_first_has_gone(folder, ebbing):
    async with folder.client() as first:
        with pytest.raises(Misconfigured, match="in use by another Ebbing process"):
            await folder.client().__aenter__()
        status, output = await ebbing(folder, "rebuild", "--replace")
        assert status == 1 and "in use" in output
        await first.remember("ann", "Keeps bees.", tier="long")
    async with folder.client() as second:
        assert len(await second.memories("ann")) == 1


async def test_a_mistyped_embedding_model_does_not_claim_a_new_folder(folder):
    with pytest.raises(Misconfigured, match="no model 'missing'"):
        await Embedded(folder.settings.model_copy(update={"embedding_model": "missing"})).__aenter__()
    async with folder.client() as client:
        assert await client.memories("ann") == []


async def test_a_folder_is_re_embedded_wholly_or_not_at_all(folder, llm, ebbing):
    async with folder.client() as client:
        await client.remember("ann", "Keeps bees.", tier="long")
        (memory,) = await client.export("ann")
        ids = [f"{n:08}{memory.id[8:]}" for n in range(520)]
        await client.import_memories("bob", [memory.changed(id=id, fact=f"Hive {id[:8]}.") for id in ids])
        before = await client.export("bob")
    other = folder.settings.model_copy(update={"embedding_model": "bag"})
    assert "--replace" in (await ebbing(folder, "rebuild", embedding_model="bag"))[1]

    llm.objection = lambda body: "no" if "Hive 00000519." in str(body) else None
    assert (await ebbing(folder, "rebuild", "--replace", embedding_model="bag"))[0] == 1
    with pytest.raises(Misconfigured, match="not openai:bag"):
        await Embedded(other).__aenter__()
    async with folder.client() as client:
        assert (await client.search("ann", "bees", reinforce=False))[0].similarity > 0.5

    llm.objection = lambda body: None
    assert await ebbing(folder, "rebuild", "--replace", embedding_model="bag") == (
        0,
        "written: memories 521\n",
    )
    async with Embedded(other) as client:
        assert await client.export("bob") == before
        assert (await client.search("ann", "Keeps bees."))[0].similarity > 0.99
