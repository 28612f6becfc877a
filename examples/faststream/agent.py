"""Stores a fact, then asks for context: `python agent.py alice`."""

import asyncio
import os
import sys
from uuid import uuid4

from faststream import Context
from faststream.kafka import KafkaBroker, TopicPartition

PREFIX = os.environ.get("EBBING_TOPIC_PREFIX", "ebbing.")
REPLIES = os.environ.get("REPLY_TOPIC", f"{PREFIX}replies")
# Give each replica a number, such as its StatefulSet ordinal. It reads that partition of the replies.
REPLICA = os.environ.get("REPLICA", "0")

broker = KafkaBroker(os.environ.get("EBBING_KAFKA", "localhost:9092").split(","), logger=None)
waiting: dict[str, asyncio.Future[dict]] = {}


# From the earliest offset, or a reply that comes before the first fetch would be missed.
@broker.subscriber(partitions=[TopicPartition(REPLIES, int(REPLICA))], auto_offset_reset="earliest")
async def on_reply(reply: dict, correlation_id: str = Context("message.correlation_id")) -> None:
    if answer := waiting.pop(correlation_id, None):
        answer.set_result(reply)


async def ask(topic: str, body: dict) -> dict:
    """FastStream's `broker.request` does not work on Kafka, so replies are matched here."""
    correlation_id = uuid4().hex
    answer = waiting[correlation_id] = asyncio.get_running_loop().create_future()
    try:
        await broker.publish(
            body,
            PREFIX + topic,
            key=body["user_id"].encode(),
            correlation_id=correlation_id,
            reply_to=REPLIES,
            headers={"kafka_replyPartition": REPLICA},
        )
        reply = await asyncio.wait_for(answer, 30)
    finally:
        waiting.pop(correlation_id, None)
    if "error" in reply:
        raise RuntimeError(reply["error"])
    return reply


async def main(user_id: str = "alice") -> None:
    async with broker:
        await broker.start()
        remember = {"op": "remember", "user_id": user_id, "fact": "Plays the cello on Sundays"}
        receipt = (await ask("requests", remember))["result"]
        print(receipt["action"])

        query = {"user_id": user_id, "q": "Which instrument do I play?", "min_seq": receipt["seq"]}
        print((await ask("queries", query))["context"])


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
