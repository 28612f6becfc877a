"""`ebbing worker` with the commit fix taken out, to show that the checker notices.

As in stock Faust, a record may be committed once an agent has taken it, whether or not its work is done.
"""

from ebbing.cli import main
from ebbing.streams.role import Role

deliveries = Role.deliveries


async def deliver_and_ack(role, stream):
    async for delivery in deliveries(role, stream):
        yield delivery
        delivery.finish()


Role.deliveries = deliver_and_ack
main()
