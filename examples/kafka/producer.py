"""Publishes each line of its input as a user's turn: `echo "I live in Porto." | python producer.py alice`."""

import json
import os
import sys
from collections.abc import Iterable
from datetime import UTC, datetime
from uuid import uuid4

from confluent_kafka import Producer

BROKERS = os.environ.get("EBBING_KAFKA", "localhost:9092")
TOPIC = os.environ.get("EBBING_TOPIC_PREFIX", "ebbing.") + "turns"


def publish(user_id: str, lines: Iterable[str]) -> None:
    producer = Producer(
        {"bootstrap.servers": BROKERS, "enable.idempotence": True, "message.timeout.ms": 30_000}
    )
    session_id, errors = uuid4().hex, []
    for number, line in enumerate(filter(None, map(str.strip, lines))):
        turn = {
            "user_id": user_id,
            "role": "user",
            "content": line,
            # With these two, a turn that is sent again takes effect once.
            "session_id": session_id,
            "turn_id": str(number),
            "timestamp": datetime.now(UTC).isoformat(),
        }
        # The key keeps a user's turns in order.
        producer.produce(TOPIC, json.dumps(turn), user_id, on_delivery=lambda error, _: errors.append(error))
        producer.poll(0)
    producer.flush()
    if failed := list(filter(None, errors)):
        sys.exit(f"{len(failed)} of {len(errors)} turns were not accepted: {failed[0].str()}")
    print(f"{len(errors)} turns accepted in session {session_id}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    publish(sys.argv[1], sys.stdin)
