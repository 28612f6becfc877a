"""Someone else's client: confluent-kafka and JSON, with nothing of Ebbing."""

import json
import time
from dataclasses import dataclass
from functools import cached_property
from uuid import uuid4

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource, NewTopic


@dataclass
class Record:
    topic: str
    partition: int
    key: bytes | None
    value: bytes | None
    headers: dict

    @cached_property
    def body(self):
        return json.loads(self.value)


def until(probe, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        assert time.monotonic() < deadline, f"still nothing after {seconds} s"
        time.sleep(0.02)
    return value


class Plain:
    """Topics are named without the prefix."""

    def __init__(self, brokers, prefix):
        self.config, self.prefix = {"bootstrap.servers": brokers, "linger.ms": 0}, prefix
        self.admin, self._producer = AdminClient({"bootstrap.servers": brokers}), self.producer()
        self._consumers, self._read = {}, {}

    def close(self):
        for consumer in self._consumers.values():
            consumer.close()

    def producer(self, config=None):
        return Producer(self.config | {"message.max.bytes": 2**24} | (config or {}))

    def topics(self):
        return {name.removeprefix(self.prefix): t for name, t in self.admin.list_topics().topics.items()}

    def create(self, topic, partitions=1, config=None):
        new = NewTopic(self.prefix + topic, partitions, config=config or {})
        self.admin.create_topics([new])[new.topic].result()
        until(lambda: topic in self.topics())
        return new.topic

    def configure(self, topic, config):
        entries = [ConfigEntry(*pair, incremental_operation=AlterConfigOpType.SET) for pair in config.items()]
        resource = ConfigResource("topic", self.prefix + topic, incremental_configs=entries)
        self.admin.incremental_alter_configs([resource])[resource].result()

    def delete(self, topic):
        if consumer := self._consumers.pop(topic, None):
            consumer.close()
        self.admin.delete_topics([self.prefix + topic])[self.prefix + topic].result()
        until(lambda: topic not in self.topics())

    def send(self, topic, *bodies, producer=None, **options):
        """Returns where the last one was stored."""
        producer, reports = self._producer if producer is None else producer, []
        for body in bodies:
            value = json.dumps(body) if isinstance(body, dict | list) else body
            producer.produce(self.prefix + topic, value, on_delivery=lambda *r: reports.append(r), **options)
        producer.flush(30)
        assert [error for error, _ in reports] == [None] * len(bodies)
        stored = reports[-1][1]
        return {"topic": stored.topic(), "partition": stored.partition(), "offset": stored.offset()}

    def read(self, topic):
        """All that has come so far."""
        if topic not in self._consumers:
            config = {"group.id": "unused", "enable.auto.commit": False, "fetch.wait.max.ms": 20}
            consumer = Consumer({"bootstrap.servers": self.config["bootstrap.servers"], **config})
            partitions = self.topics()[topic].partitions
            consumer.assign([TopicPartition(self.prefix + topic, p, OFFSET_BEGINNING) for p in partitions])
            self._consumers[topic], self._read[topic] = consumer, []
        for m in self._consumers[topic].consume(1000, timeout=0.005):
            assert not m.error()
            self._read[topic].append(
                Record(topic, m.partition(), m.key(), m.value(), dict(m.headers() or ()))
            )
        return self._read[topic]

    def read_to_end(self, topic):
        self.read(topic)
        consumer = self._consumers[topic]
        for partition in consumer.assignment():
            end = consumer.get_watermark_offsets(partition)[1]
            while max(consumer.position([partition])[0].offset, 0) < end:
                self.read(topic)
        return self._read[topic]

    def wait(self, topic, wanted, count=1):
        def found():
            records = [record for record in self.read(topic) if record.value and wanted(record)]
            return len(records) >= count and records

        return until(found)

    def replies(self, request_id, topic="replies", count=1):
        return self.wait(topic, lambda record: record.key == request_id.encode(), count)

    def ask(self, topic, body, **options):
        request_id = uuid4().hex
        self.send(topic, body | {"request_id": request_id}, **options)
        return self.replies(request_id)[0].body

    def do(self, op, user, **fields):
        reply = self.ask("requests", {"op": op, "user_id": user, **fields})
        assert "result" in reply, reply
        return reply["result"]

    def memories(self, user, *turn_ids, **fields):
        """The user's memories, once those turns are applied."""
        after = [{"turn_id": turn_id} for turn_id in turn_ids]
        query = {"user_id": user, "view": "list", "top_n": 100, "after": after, "timeout_ms": 25_000}
        reply = self.ask("queries", query | fields)
        assert "memories" in reply, reply
        return reply["memories"]

    def facts(self, user, *turn_ids, **fields):
        return sorted(memory["fact"] for memory in self.memories(user, *turn_ids, **fields))

    def events(self, user, seq):
        """The user's change records, once the one with that `seq` has come."""
        self.wait("changes", lambda r: (r.body["data"]["user_id"], r.body["data"]["seq"]) == (user, seq))
        return self.wait("changes", lambda record: record.body["data"]["user_id"] == user)

    def dead_letter(self, origin):
        return self.wait("dead-letters", lambda record: record.body["origin"] == origin)[0].body


def turn(user, content, turn_id="1", **fields):
    return {"user_id": user, "role": "user", "content": content, "turn_id": turn_id, **fields}
