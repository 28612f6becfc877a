"""What forgetting gains: users whose facts change over a simulated year, on a manual clock and with no LLM.

Every 30 days each user asks about each fact in three ways, and the first result is judged by the value that it
names: the current one, an earlier one (stale), or neither. Asking does not reinforce. The peers keep every
sentence and reconcile nothing; they have the same embeddings, and Ebbing's classifier for importance and decay.
The stories are ours (`year_story.py`), so the figures compare designs and do not predict real use. They are hard on
every design: a plain restatement ("I do judo twice a week") counts as replacing the old value though both could
hold, and some questions share no word with any answer. The peers have no relevance floor, so they always guess.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing, contextmanager
from datetime import timedelta
from pathlib import Path
from typing import get_args
from unittest.mock import patch

import numpy as np
from numpy.typing import NDArray

from ebbing import Embedded, load_profile
from ebbing.models import LocalExtractor, MiniLM
from ebbing.schemas import Policy
from harness.waiting import ManualClock

from .common import Cell, Options, Table, check
from .setups import embedded_settings
from .year_story import DAYS, WORDINGS, Probe, Story, story

_ASKING_DAYS = range(DAYS - 1, 30, -30)
_USERS = 8


class Tally:
    """One design's first results, by the wording of the current value, and its size on each asking day."""

    def __init__(self) -> None:
        self._verdicts = Counter[tuple[str, str]]()
        self._in_reach = Counter[str]()
        self.searched, self.stored = Counter[int](), Counter[int]()

    def judge(self, probe: Probe, found: list[str]) -> None:
        first = found[0] if found else ""
        self._in_reach[probe.current.wording] += any(probe.current.name in fact for fact in found)
        stale = any(name in first for name in probe.earlier)
        verdict = "current" if probe.current.name in first else "stale" if stale else "neither"
        self._verdicts[probe.current.wording, verdict] += 1

    def asked(self, *wordings: str) -> int:
        return sum(count for (wording, _), count in self._verdicts.items() if wording in wordings)

    def percent_in_reach(self, *wordings: str) -> float:
        return 100 * sum(self._in_reach[wording] for wording in wordings) / self.asked(*wordings)

    def percent(self, verdict: str, *wordings: str) -> float | None:
        count = sum(self._verdicts[wording, verdict] for wording in wordings)
        return 100 * count / asked if (asked := self.asked(*wordings)) else None


Tallies = defaultdict[tuple[str, str], Tally]


async def _keep_everything(stories: list[Story], tallies: Tallies) -> None:
    profile, embedder = load_profile(), MiniLM()
    classifier = LocalExtractor(embedder, profile)
    for each in stories:
        days, texts = zip(*((day, text) for day, said in enumerate(each.said) for text in said), strict=True)
        facts = [await classifier.classify(text, ManualClock().now) for text in texts]
        decay = np.array([profile.first_lambda(fact) for fact in facts])
        strength = np.array([10 * max(fact.importance, 0.1) for fact in facts])
        vectors = embedder.embed_now(texts)
        for day in _ASKING_DAYS:
            age = np.array([day - then for then in days if then <= day])
            known, probes = len(age), each.probes(day)
            cosines = embedder.embed_now([probe.question for probe in probes]) @ vectors[:known].T
            for ranking, scores in {
                "cosine": cosines,
                "product": cosines * np.exp(-decay[:known] * age),
                "blend": 0.7 * cosines + 0.3 * np.exp(-age / strength[:known]),
            }.items():
                tally = tallies["every sentence", ranking]
                tally.searched[day] += known
                tally.stored[day] += known
                for probe, best in zip(probes, np.argsort(-scores)[:, :5], strict=True):
                    tally.judge(probe, [texts[row] for row in best])
    await embedder.close()


async def _live(client: Embedded, clock: ManualClock, stories: list[Story]) -> AsyncGenerator[int]:
    """Says each day's messages and sweeps, and pauses on the asking days."""
    for day in range(DAYS):
        turns = [
            {"user_id": str(user), "role": "user", "content": text}
            for user, each in enumerate(stories)
            for text in each.said[day]
        ]
        await client.add(turns, session_id=str(day), wait=True)
        clock.now += timedelta(hours=1)
        await client.sweep()
        await client.settle()
        if day in _ASKING_DAYS:
            yield day
        clock.now += timedelta(hours=23)


async def _ebbing(stories: list[Story], tallies: Tallies, folder: Path, *, forgetting: bool) -> None:
    clock, name = ManualClock(), "Ebbing" if forgetting else "Ebbing, forgetting off"
    policies: tuple[Policy, ...] = get_args(Policy) if forgetting else ("balanced",)
    async with (
        Embedded(embedded_settings(folder, forgetting=forgetting), clock=clock) as client,
        aclosing(_live(client, clock, stories)) as days,
    ):
        async for day in days:
            for user, each in enumerate(stories):
                stored = await client.export(str(user))
                check(stored, "a user has no memory")
                for policy in policies:
                    tally = tallies[name, policy]
                    tally.searched[day] += sum(memory.status == "active" for memory in stored)
                    tally.stored[day] += len(stored)
                    for probe in each.probes(day):
                        found = await client.search(str(user), probe.question, policy=policy, reinforce=False)
                        tally.judge(probe, [result.fact for result in found])


def _tables(tallies: Tallies, users: int) -> list[Table]:
    changed, last, default = WORDINGS[1:], DAYS - 1, tallies["Ebbing", "balanced"]
    overall: list[list[Cell]] = [
        [
            *design,
            *(tally.percent(verdict, *changed) for verdict in ("stale", "current", "neither")),
            tally.percent_in_reach(*changed),
            tally.percent("current", WORDINGS[0]),
            tally.searched[last] / users,
            tally.stored[last] / users,
        ]
        for design, tally in tallies.items()
    ]
    by_wording: list[list[Cell]] = [
        [
            *design,
            *(tally.percent(verdict, wording) for wording in changed for verdict in ("stale", "current")),
        ]
        for design, tally in tallies.items()
    ]
    everything = tallies["every sentence", "cosine"]
    sizes: list[list[Cell]] = [
        [day + 1, *(size[day] / users for size in (everything.stored, default.stored, default.searched))]
        for day in sorted(_ASKING_DAYS)
    ]
    shares = [
        f"changed: {what}, %" for what in ("stale first", "current first", "neither", "current in top 5")
    ]
    return [
        Table(
            "A year of changing facts",
            ["store", "ranking", *shares, "unchanged: current first, %", "active a user", "stored a user"],
            overall,
            f"{users} seeded users with 7 facts each, among moods, errands and trivia; no LLM. Asked every 30"
            f" days: {default.asked(*changed):,} questions on facts that had changed and"
            f" {default.asked(WORDINGS[0]):,} on facts that had not, many of them repeats. The first row is the"
            " default. `every sentence` has no reconciliation and no eviction. Stale includes reminiscing about"
            " an old value; neither is another matter, another person's value or no result. Stored includes"
            " superseded and restorable memories. The year ends before any 365-day lifetime does.",
        ),
        Table(
            "A year of changing facts, by how the change was worded",
            [
                "store",
                "ranking",
                *(f"{w}: {verdict}, %" for w in changed for verdict in ("stale", "current")),
            ],
            by_wording,
            'Restated: "I live in Ghent." Announced: "We moved to Ghent last week." Implied, which rules cannot'
            ' catch: "Unpacked the last box in our Ghent flat." Questions: '
            + ", ".join(f"{default.asked(wording):,} {wording}" for wording in changed)
            + ".",
        ),
        Table(
            "A user's store over the year",
            ["day", "every sentence", "Ebbing, stored", "Ebbing, active"],
            sizes,
        ),
    ]


@contextmanager
def _embedding_each_text_once() -> Iterator[None]:
    """Nothing here is timed, and a vector depends on its text alone, so all the stores share them."""
    embed, known = MiniLM._vectors, dict[str, NDArray[np.float32]]()

    def remembering(model: MiniLM, texts: Sequence[str], _cores: int) -> NDArray[np.float32]:
        known.update({text: embed(model, [text], 1)[0] for text in texts if text not in known})
        return np.array([known[text] for text in texts])

    with patch.object(MiniLM, "_vectors", remembering):
        yield


def run(options: Options) -> list[Table]:
    stories = [story(seed) for seed in range(1 if options.quick else _USERS)]
    tallies: Tallies = defaultdict(Tally)
    with _embedding_each_text_once():
        for forgetting in (True, False):
            asyncio.run(_ebbing(stories, tallies, options.scratch(), forgetting=forgetting))
        asyncio.run(_keep_everything(stories, tallies))
    return _tables(tallies, len(stories))
