import random

from ebbing.models.suspects import Suspects


def test_a_request_that_always_fails_among_healthy_ones_is_convicted():
    suspects, verdicts = Suspects(), []
    for _ in range(9):
        verdicts.append(suspects.convicts("poison"))
        suspects.answered()
    assert verdicts == [False] * 8 + [True]


def test_an_outage_whole_or_partial_convicts_nobody():
    for failure_rate in (1, 0.9, 0.5, 0.1):
        rng, suspects, waiting = random.Random(failure_rate), Suspects(), list(range(64))
        for number in range(64, 20_000):
            request = waiting.pop(0)
            if rng.random() < failure_rate:
                assert not suspects.convicts(str(request))
                waiting.append(request)
            else:
                suspects.answered()
                waiting.append(number)
