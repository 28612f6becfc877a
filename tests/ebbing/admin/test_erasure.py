"""Erasure in the embedded runtime, down to the bytes of its files. test_production.py has the broker's disk."""

import asyncio
import logging

import pytest
from prometheus_client import generate_latest

from ebbing.schemas import After, NotFound, TurnFailed
from harness.waiting import eventually


def on_disk(folder):
    return b"".join(file.read_bytes() for file in folder.settings.data.iterdir())


async def test_an_erase_leaves_no_copy_anywhere(folder, llm, caplog):
    caplog.set_level(logging.DEBUG, "ebbing")
    words = [
        b"Graz",
        b"Malm",
        b"zither",
        b"cornet",
        b"ferrets",
        b"quinces",
        b"ocarina",
        b"blue-tag",
        b"chat-",
    ]
    async with folder.client() as client:
        await client.add("I live in Graz.", user_id="ann", wait=True)
        await client.add("I moved to Malmö.", user_id="ann", wait=True)
        stored = await client.remember("ann", "Owns a zither.", tier="long", metadata={"tag": "blue-tag"})
        await client.correct("ann", stored.id, "Owns a cornet.")
        await client.add("I keep bees.", user_id="ann_lee", wait=True)
        with pytest.raises(TurnFailed):
            await client.add("POISON and ferrets.", user_id="ann", wait=True)
        assert await client.search("ann", "cornet") and await client.hits("ann")
        llm.down, calls = True, llm.calls
        await client.add("I grow quinces.", user_id="ann", session_id="chat-1")
        await eventually(lambda: asyncio.sleep(0, llm.calls > calls))
        await client.add(
            {"role": "user", "content": "I play the ocarina.", "turn_id": "t"},
            user_id="ann",
            session_id="chat-2",
        )
        assert all(word in on_disk(folder) for word in words)

        await client.erase("ann")
        assert [word for word in words if word in on_disk(folder)] == []
        assert await client.export("ann") == await client.search("ann", "cornet") == []
        assert await client.hits("ann") == await client.dead_letters() == []
        with pytest.raises(NotFound):
            await client.history("ann", stored.id)
        llm.requests.clear()
        llm.down = False
        await client.add("I row on Sundays.", user_id="ann", wait=True)
        assert [memory.fact for memory in await client.export("ann")] == ["I row on Sundays."]
        assert len(await client.export("ann_lee")) == 1
        with pytest.raises(TurnFailed, match="erased"):
            await client.wait([("ann", After(turn_id="t", session_id="chat-2"))], timeout=5)
    seen = on_disk(folder) + f"{llm.requests}{caplog.text}".encode() + generate_latest()
    assert [word for word in words if word in seen] == []


@pytest.mark.parametrize("answer", [None, "refusal"])
async def test_a_turn_at_the_llm_during_an_erase_leaves_nothing(folder, llm, answer):
    async with folder.client() as client:
        llm.latency = 0.5
        llm.script.append(answer)
        await client.add("I grow quinces.", user_id="ann")
        await eventually(lambda: asyncio.sleep(0, llm.in_flight))
        await client.erase("ann")
        await client.settle()
        assert b"quinces" not in on_disk(folder)
        llm.latency = 0
        await client.add("I row on Sundays.", user_id="ann", wait=True)
        assert "quinces" not in str(llm.requests[-1])


async def test_a_forget_takes_the_memory_and_its_old_versions_off_the_disk(folder, llm):
    async with folder.client() as client:
        for text in ["I live in Graz.", "I keep bees.", "I moved to Malmö."]:
            await client.add(text, user_id="ann", wait=True)
        await client.forget("ann", (await client.search("ann", "Malmö"))[0].id)
        assert [word for word in (b"Graz", b"Malm", b"bees") if word in on_disk(folder)] == [b"bees"]
        await client.add("I row on Sundays.", user_id="ann", wait=True)
        assert "Malm" not in str(llm.requests[-1])
