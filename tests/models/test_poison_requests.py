import random

from ebbing.models.poison_requests import PoisonDetector


def test_a_request_that_always_fails_among_healthy_ones_is_convicted():
    detector, verdicts = PoisonDetector(), []
    for _ in range(9):
        verdicts.append(detector.is_poison("poison"))
        detector.answered()
    assert verdicts == [False] * 8 + [True]


def test_an_outage_whole_or_partial_convicts_nobody():
    for failure_rate in (1, 0.9, 0.5, 0.1):
        rng, detector, waiting = random.Random(failure_rate), PoisonDetector(), list(range(64))
        for number in range(64, 20_000):
            request = waiting.pop(0)
            if rng.random() < failure_rate:
                assert not detector.is_poison(str(request))
                waiting.append(request)
            else:
                detector.answered()
                waiting.append(number)
