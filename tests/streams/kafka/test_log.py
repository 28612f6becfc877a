import asyncio

from aiokafka import AIOKafkaProducer

from ebbing.agents import once_reachable
from ebbing.streams import Connection, KafkaLog, Topics, create_topics


async def test_a_takeover_ends_a_transaction_that_its_partition_never_got_a_marker_for(launcher, tmp_path):
    """The coordinator is not told of the partition, which leaves it as a marker skipped in a restart does."""
    with launcher.KafkaServer(tmp_path, {"transaction.partition.verification.enable": "false"}) as kafka:
        connection, topics = Connection((kafka.address,)), Topics(partitions=1, reply_partitions=1)
        await once_reachable(create_topics, connection, topics)
        async with AIOKafkaProducer(**connection.options(), transactional_id=topics["owner-0"]) as last_owner:
            last_owner._txn_manager.maybe_add_partition_to_txn = lambda _: None
            async with last_owner.transaction():
                await last_owner.send_and_wait(topics["decisions"], b"[]", b"0")
        log = KafkaLog(connection, topics, 1, 1)
        async with log.take(0), asyncio.timeout(10):
            assert [record.value async for record in log.read(topics["decisions"], {0: 0})] == [b"[]", None]
        kafka.kill()
