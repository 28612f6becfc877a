"""`ebbing worker` with the commit fix taken out, to show that the checker notices: Faust's own acks decide."""

from ebbing.cli import main
from ebbing.streams.driver import Consumer

del Consumer._filter_tps_with_pending_acks, Consumer._filter_committable_offsets, Consumer._add_gap
main()
