"""Evidence recall on LoCoMo, in-process and with no LLM, and what forgetting costs in it.

Each conversation is one user. Both speakers' turns go in as `user` turns under their names, at their session's
time, with any image's caption. Each question is searched as of a day after the last turn. Its score is the share
of its evidence turns among the first k distinct turns that the top 30 memories cite. Questions that are meant to
have no answer (category 5), or whose evidence names no turn, are left out.
"""

import asyncio
import json
import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from multiprocessing import get_context
from pathlib import Path
from statistics import mean
from typing import Any, get_args

from ebbing import Embedded, Settings, Turn
from ebbing.schemas import Policy, chunks

from . import peer
from .common import Cell, Options, Table, check
from .setups import embedded_settings

_TITLE = "Evidence recall on LoCoMo"
_CREDIT = (
    "Data: LoCoMo (Maharana et al., 2024; snap-research/LoCoMo), CC BY-NC 4.0, labelled by its authors'"
    " annotators. It is not part of this project."
)
_PEERS = {"faiss": "mem0, FAISS: cosine", "weaviate": "mem0, Weaviate: with BM25"}
_DEPTHS = (5, 10)
_TOP_N = 30
_UNANSWERABLE = 5


@dataclass
class Conversation:
    user_id: str
    turns: list[Turn]
    questions: list[tuple[str, set[str]]]
    asked_at: datetime


def _turns(user_id: str, sessions: dict[str, Any]) -> Iterator[Turn]:
    numbers = [int(found[1]) for name in sessions if (found := re.fullmatch(r"session_(\d+)", name))]
    for number in sorted(numbers):
        written = sessions[f"session_{number}_date_time"]
        began = datetime.strptime(written, "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC)
        for place, line in enumerate(sessions[f"session_{number}"]):
            picture = line.get("blip_caption")
            yield Turn(
                user_id=user_id,
                role="user",
                name=line["speaker"],
                content=f"{line['text']} [image: {picture}]" if picture else line["text"],
                session_id=str(number),
                turn_id=line["dia_id"],
                timestamp=began + timedelta(seconds=place),
            )


def _named_turns(evidence: list[Any]) -> set[str]:
    """Labels are written loosely: several in one entry, with a stray colon, or with leading zeros."""
    return {f"D{a}:{b}" for entry in evidence for a, b in re.findall(r"D:?0*(\d+):0*(\d+)", str(entry))}


def _conversation(user_id: str, sample: dict[str, Any]) -> Conversation:
    turns = list(_turns(user_id, sample["conversation"]))
    present = {str(turn.turn_id) for turn in turns}
    questions = [
        (item["question"], evidence)
        for item in sample["qa"]
        if item["category"] != _UNANSWERABLE and (evidence := _named_turns(item["evidence"]) & present)
    ]
    assert turns[-1].timestamp
    return Conversation(user_id, turns, questions, turns[-1].timestamp + timedelta(days=1))


def _recall(evidence: set[str], cited: Iterable[str]) -> list[float]:
    """At each depth."""
    ranked = list(dict.fromkeys(cited))
    return [len(evidence.intersection(ranked[:depth])) / len(evidence) for depth in _DEPTHS]


async def _scores(client: Embedded, talk: Conversation, policy: Policy) -> list[list[float]]:
    scores = []
    for question, evidence in talk.questions:
        results = await client.search(talk.user_id, question, top_n=_TOP_N, at=talk.asked_at, policy=policy)
        scores.append(
            _recall(evidence, (turn_id for result in results for turn_id in result.source_turn_ids))
        )
    return scores


async def _rows(label: str, settings: Settings, talks: list[Conversation]) -> list[list[Cell]]:
    scores: dict[Policy, list[list[float]]] = {policy: [] for policy in get_args(Policy)}
    valid = 0
    async with Embedded(settings) as client:
        for talk in talks:
            for part in chunks(talk.turns, 100):
                await client.add(part, wait=True)
            valid += len(await client.memories(talk.user_id, at=talk.asked_at))
            for policy, so_far in scores.items():
                so_far += await _scores(client, talk, policy)
    check(valid, "the conversations left no memory")
    return [[label, policy, *map(mean, zip(*found, strict=True)), valid] for policy, found in scores.items()]


def _measured(folder: Path, talks: list[Conversation], forgetting: bool) -> list[list[Cell]]:
    return asyncio.run(
        _rows("on" if forgetting else "off", embedded_settings(folder, forgetting=forgetting), talks)
    )


def _mem0(options: Options, talks: list[Conversation], store: str, label: str) -> list[Cell]:
    cluster, scores = options.cluster_env if store == "weaviate" else None, []
    for talk in talks:
        turn_ids = {f"{turn.name}: {turn.content}": str(turn.turn_id) for turn in talk.turns}
        asked, evidence = zip(*talk.questions, strict=True)
        work = {"texts": list(turn_ids), "questions": asked, "top_n": _TOP_N, "cluster": cluster}
        found = peer.mem0(options, "ranked", store=store, **work)
        scores += [
            _recall(e, map(turn_ids.__getitem__, texts)) for e, texts in zip(evidence, found, strict=True)
        ]
    return ["none", label, *map(mean, zip(*scores, strict=True)), sum(len(talk.turns) for talk in talks)]


def run(options: Options) -> list[Table]:
    headings = ["forgetting", "ranking", *(f"recall@{depth}" for depth in _DEPTHS), "memories when asked"]
    if not options.locomo:
        return [Table(_TITLE, headings, [], f"Not measured: name the file with --locomo. {_CREDIT}")]
    samples = json.loads(options.locomo.read_bytes())[: 1 if options.quick else None]
    talks = [_conversation(f"conversation-{number}", sample) for number, sample in enumerate(samples)]
    questions = sum(len(talk.questions) for talk in talks)
    check(questions, "the file has no question with evidence")
    # Nothing here is timed, so the stores may share the machine.
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        jobs = [pool.submit(_measured, options.scratch(), talks, forgetting) for forgetting in (True, False)]
        rows = [row for job in jobs for row in job.result()]
    if options.peer:
        rows += [_mem0(options, talks, store, label) for store, label in _PEERS.items()]
    note = (
        f"Conversations: {len(talks)}; turns: {sum(len(talk.turns) for talk in talks):,}; questions:"
        f" {questions}. No LLM. The first row is the default. Recall@k is the share of a question's evidence"
        " turns among the first k distinct turns cited, a day after the last turn. Forgetting off is a profile"
        f" with no decay and lifetimes of 100 years; `blend` keeps its own recency term. mem0 holds each"
        f" whole turn under its speaker's name, in a store for each conversation. {peer.METHOD} So its BM25 has no"
        f" stems, and its entity boost is off. {_CREDIT}"
    )
    return [Table(_TITLE, headings, rows, note)]
