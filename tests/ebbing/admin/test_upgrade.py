"""A cluster as the last release of format 1 left it: late writes, an unfinished decision, and turns in flight."""

import json
from pathlib import Path

import pytest
from aiokafka import AIOKafkaConsumer, TopicPartition

from ebbing.agents import once_reachable
from ebbing.schemas import After
from ebbing.streams import Outgoing, Reader, Sender, Topics, changes_in, create_topics
from harness.deployments import Deployment
from harness.stores import collections, raw_rows
from harness.waiting import eventually

DUMP = json.loads(
    (Path(__file__).parents[2] / "fixtures" / "format-1-cluster.json").read_text(encoding="utf-8")
)
FACTS = {
    "ann": {
        "I live in Graz.",
        "I moved to Malmö.",
        "I am allergic to walnuts.",
        "I am allergic to penicillin.",
    },
    "bob": set(),
    "cy": {"I am allergic to shellfish."},
    "dee": {"I am allergic to latex."},
}


async def restore(settings, monkeypatch):
    """The topic has also lost the event of one memory, which the store still holds."""
    specs = {name: spec for name, spec in settings.topics.specs().items() if name in DUMP["topics"]}
    with monkeypatch.context() as patch:
        patch.setattr(Topics, "specs", lambda _: specs)
        patch.setattr("ebbing.streams.kafka.admin.check_partitions", lambda *_: None)
        await once_reachable(create_topics, settings.connection, settings.topics)
    async with Sender(settings.connection) as sender:
        await sender.send(
            Outgoing(topic, key, value and value.encode(), (), partition)
            for topic, records in DUMP["topics"].items()
            for partition, key, value in records
            if not (topic.endswith("changes") and "walnuts" in (value or ""))
        )
    for group, commits in DUMP["commits"].items():
        offsets = {TopicPartition(log.rpartition(":")[0], int(log[-1])): n for log, n in commits.items()}
        async with AIOKafkaConsumer(
            **settings.connection.options(), group_id=group, enable_auto_commit=False
        ) as own:
            own.assign(list(offsets))
            await own.commit(offsets)
    async with collections(settings) as store:
        await store.client.rest("POST", "/schema", json=DUMP["schema"])
        await store.client.rest("POST", "/batch/objects", json={"objects": DUMP["objects"]})


@pytest.mark.timeout(240)
async def test_a_format_1_cluster_carries_over_whole_at_the_first_start(
    cluster, tmp_path, ebbing, llm, monkeypatch
):
    # The new topics must follow the partitions of the old ones, whatever the setting now says.
    with Deployment(
        tmp_path, cluster.env, topic_prefix="format1.", partitions=2, outcome_retention_seconds=1e9
    ) as old:
        settings, objects = old.settings, [each["properties"] for each in DUMP["objects"]]
        assert all(word in str(objects) for word in ("canaries", "zither")) and "shellfish" not in str(
            DUMP["topics"]["format1.changes"]
        )
        await restore(settings, monkeypatch)
        assert "rebuild --replace" in (await ebbing(old, "worker", embedding_model="bag", **llm.env))[1]
        old.worker(partitions=3)
        async with old.client() as client:
            await client.wait(
                [(user, After(turn_id=n, session_id="s")) for user, n in [("ann", "2"), ("dee", "1")]], 60
            )
            exports = {user: await client.export(user) for user in FACTS}
            assert {user: {m.fact for m in own} for user, own in exports.items()} == FACTS
            for body in (json.loads(each["body"]) for each in objects if "Malmö" in each["body"]):
                assert body in [
                    m.model_dump(mode="json", exclude_none=True, include=set(body)) for m in exports["ann"]
                ]
            again = await client.remember("ann", "Owns a zither.", tier="immutable", request_id="zither")
            assert again.action == "stored" and len(await client.export("ann")) == 4
            assert (await client.search("cy", "Can I eat prawns or shellfish?"))[0].safety
        async with collections(settings) as store:
            await eventually(
                lambda: store.client.find(f"/schema/{settings.collection}"), lambda found: not found
            )
        assert "canaries" not in str(await raw_rows(settings, "bob")) and "zither" not in str(
            await raw_rows(settings, "ann")
        )
        async with Reader(settings.connection) as reader:
            await reader.seek(settings.topics["changes"])
            events = [change async for change in changes_in(reader.to_end())]
        assert len({(c.data.user_id, c.data.seq) for c in events}) == len(
            {c.model_dump_json() for c in events}
        )
        assert [c.verb for c in events if c.data.user_id == "cy"][:2] == ["added", "applied"]
        assert (await ebbing(old, "doctor"))[0] == 0
