import random

from ebbing.streams.commit.offsets import Progress


def test_the_commit_never_passes_unfinished_work_and_reaches_the_end():
    for seed in range(200):
        rng, progress = random.Random(seed), Progress()
        waiting = sorted(rng.sample(range(100), 30))  # with gaps, as transactions leave them
        last, in_flight = waiting[-1], []
        while waiting or in_flight:
            if waiting and (not in_flight or rng.random() < 0.5):
                in_flight.append(waiting.pop(0))
                progress.deliver(in_flight[-1], 10)
            else:
                progress.finish(in_flight.pop(rng.randrange(len(in_flight))))
            assert (progress.committable or 0) <= min(in_flight + waiting, default=last + 1)
        assert (progress.committable, progress.bytes) == (last + 1, 0)


def test_finishing_what_was_never_delivered_moves_nothing():
    progress = Progress()
    progress.deliver(5, 10)
    progress.finish(9)
    assert progress.committable == 5


def test_records_that_finish_behind_a_slow_one_take_no_room():
    progress = Progress()
    progress.deliver(0, 10)
    alone = progress.bytes
    for offset in range(1, 1_000):
        progress.deliver(offset, 10)
        progress.finish(offset)
    assert (progress.committable, progress.bytes) == (0, alone)
