"""The store's format and embedding model, and the one writer of a data folder."""

import json
import sqlite3
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest

from ebbing import Embedded, Settings
from ebbing.models import MiniLM
from ebbing.profiles.loading import load_profile
from ebbing.schemas import Misconfigured
from ebbing.stores import (
    FILE_NAME,
    Database,
    Ledger,
    Meta,
    Repository,
    Row,
    SQLiteStore,
    claim,
    meta_row,
    write_meta,
)

DUMP = (Path(__file__).parents[2] / "fixtures" / "format-1.sql").read_text(encoding="utf-8")
STATUSES = {
    "I live in Graz.": "superseded",
    "I moved to Malmö.": "active",
    "I am allergic to walnuts.": "active",
    "Waiting for a parcel.": "evicted",
}


def dumped_rows():
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(DUMP)
        sql = "SELECT user_id, key, kind, body, position, due, tags, vector FROM rows"
        return [
            Row(*plain, tuple(json.loads(tags or "[]")), vector and np.frombuffer(vector, np.float32))
            for *plain, tags, vector in connection.execute(sql)
        ]


@pytest.fixture(params=["sqlite", "cluster"])
async def store(request, tmp_path, opened):
    if request.param == "sqlite":
        with closing(Database(tmp_path)) as database:
            yield SQLiteStore(database)
    else:
        async with opened(request.getfixturevalue("unstarted")) as weaviate:
            yield weaviate


@pytest.fixture
def format_1(folder):
    folder.settings.data.mkdir()
    with closing(sqlite3.connect(folder.settings.data / FILE_NAME)) as connection:
        connection.executescript(DUMP)
    return folder


async def test_a_store_that_would_be_misread_is_refused(store):
    assert await claim(store, "one") == await claim(store, "one") == Meta(embedder="one")
    with pytest.raises(Misconfigured, match=r"embedded with one, not two.*rebuild --replace"):
        await claim(store, "two")
    await write_meta(store, Meta(embedder="one", ready=False))
    with pytest.raises(Misconfigured, match="interrupted"):
        await claim(store, "one")
    await store.put([meta_row(Meta(embedder="one"))._replace(body='{"format": 2, "models": []}')])
    with pytest.raises(Misconfigured, match=r"format 2.*upgrade"):
        await claim(store, "one")


async def test_every_row_of_format_1_is_read_whole(store, clock):
    rows = dumped_rows()
    await store.put(rows)
    await claim(store, MiniLM.name)
    repository = Repository(store, load_profile(), timedelta(days=30))
    assert {row.kind for row in rows} == {"active", "closed", "outcome", "note", "ledger", "spent", "meta"}
    for row in rows:
        found = await repository.get(row.user_id, [row.key])
        read = (found.memories | found.outcomes | found.notes).get(row.key)
        if row.kind == "ledger":
            read = await repository.last_decision(row.user_id)
        if row.kind not in ("spent", "meta"):
            assert read.model_dump(mode="json", exclude_unset=True) == json.loads(row.body)
    assert {m.fact: m.status for m in (await repository.memories("ann")).memories.values()} == STATUSES
    assert (await repository.screening("bob", []))[0]
    active = next(row for row in rows if row.kind == "active")
    assert (
        active.key
        in (await repository.neighbours(Ledger(user_id="ann"), active.vector[None], [], False)).memories
    )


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
