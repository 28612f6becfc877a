import random
from datetime import UTC, date, datetime, timedelta, timezone

import pytest

from ebbing.memory import event_time

WEDNESDAY = datetime(2025, 6, 18, 9, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "day"),
    [
        ("I got a hamster yesterday", "2025-06-17"),
        ("We ate out last night.", "2025-06-17"),
        ("I fell the day before yesterday", "2025-06-16"),
        ("It arrives the day after tomorrow", "2025-06-20"),
        ("I'm flat out today", "2025-06-18"),
        ("I resigned three days ago", "2025-06-15"),
        ("we met a couple of weeks ago", "2025-06-04"),
        ("I moved 2 years ago", "2023-06-18"),
        ("My visa runs out in 3 months", "2025-09-18"),
        ("I have an appointment booked in six weeks", "2025-07-30"),
        ("The exam is a week from today", "2025-06-25"),
        ("I saw her last Friday", "2025-06-13"),
        ("I saw her last Wednesday", "2025-06-11"),
        ("I saw her on Monday", "2025-06-16"),
        ("my gran died on monday", "2025-06-16"),
        ("I threw it out on Friday", "2025-06-13"),
        ("On Monday I saw her", "2025-06-16"),
        ("I see her on Monday", "2025-06-23"),
        ("I'm tired and need to fly on Friday", "2025-06-20"),
        ("I booked a table for Friday", "2025-06-20"),
        ("My flight got moved to Thursday", "2025-06-19"),
        ("I've got a haircut on Friday", "2025-06-20"),
        ("I got a haircut on Friday", "2025-06-13"),
        ("My scan is scheduled on July 2", "2025-07-02"),
        ("I start next Wednesday", "2025-06-25"),
        ("It is due on Friday next week", "2025-06-27"),
        ("We hiked last weekend", "2025-06-14"),
        ("We're hiking this weekend", "2025-06-21"),
        ("The wedding is on March 12", "2026-03-12"),
        ("The wedding was on March 12", "2025-03-12"),
        ("We married on the 3rd of September", "2024-09-03"),
        ("We're getting married on September 3", "2025-09-03"),
        ("I was born on 4 May 1988", "1988-05-04"),
        ("I was born on May 4th, 1988", "1988-05-04"),
        ("My birthday is 1988-05-04", "1988-05-04"),
        ("DOB 14/08/1969", "1969-08-14"),
        ("The rent is due on the 1st.", "2025-07-01"),
    ],
)
def test_a_date_is_counted_from_when_it_was_said(text, day):
    assert event_time(text, WEDNESDAY) == date.fromisoformat(day)


@pytest.mark.parametrize(
    "text",
    [
        "I keep goats",
        "I row on Sundays",
        "I row every Sunday",
        "I finished it in 3 weeks",
        "Those 2 may be wrong",
        "I live on the 3rd floor",
        "My code is 2019",
        "It is on February 30",
        "It was on 3/4/2020",
        "I march in a band",
    ],
)
def test_habits_durations_and_ambiguous_or_impossible_days_give_no_date(text):
    assert event_time(text, WEDNESDAY) is None


def test_the_day_is_the_speakers_own():
    late_evening = datetime(2025, 6, 18, 23, tzinfo=timezone(timedelta(hours=-8)))
    assert event_time("I left yesterday", late_evening) == date(2025, 6, 17)


def test_any_jumble_of_date_words_gives_a_date_or_nothing():
    words = (
        "in on the last next 0 31 999 29th feb may 2099 1900 years ago was friday weekend week of 12/13/2020"
    )
    rng = random.Random(1)
    for _ in range(3000):
        text = " ".join(rng.choices(words.split(), k=5))
        at = datetime(rng.choice([1900, 2024, 9000]), 2, 28, tzinfo=UTC)
        assert isinstance(event_time(text, at), date | tuple | None)


@pytest.mark.parametrize(
    ("text", "first", "last"),
    [
        ("We hiked last week", "2025-06-09", "2025-06-15"),
        ("I retire next month", "2025-07-01", "2025-07-31"),
        ("I saw Peru in 2019", "2019-01-01", "2019-12-31"),
        ("I saw Peru in March", "2025-03-01", "2025-03-31"),
        ("I saw Peru in October 2021", "2021-10-01", "2021-10-31"),
        ("The baby is due in October", "2025-10-01", "2025-10-31"),
        ("We open in spring 2027", "2027-01-01", "2027-12-31"),
    ],
)
def test_a_period_is_never_one_of_its_days(text, first, last):
    assert event_time(text, WEDNESDAY) == (date.fromisoformat(first), date.fromisoformat(last))
