"""`ebbing worker` with the commit fix taken out, to show that the checker notices.

As in stock Faust, a record may be committed once an agent has taken it, whether or not its work is done.
"""

from ebbing.cli import main
from ebbing.streams.role import Role

take = Role._take


def take_and_ack(role, start, delivery):
    take(role, start, delivery)
    role.app.consumer.finish(delivery.message)


Role._take = take_and_ack
main()
