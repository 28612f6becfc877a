"""Reads the example files, and makes more examples out of them."""

import random
import re
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ebbing.memory import terms
from ebbing.models.local.kinds import KINDS, UNSTORED
from ebbing.models.local.sentences import Sentence, answering, split
from ebbing.models.local.towns import how_far

HERE = Path(__file__).parent
LABELS = [*KINDS, *UNSTORED]
Parts = list[tuple[str, str]]
"""A turn, as its labelled stretches of text."""
_THIRD_PERSON = {"am": "is", "have": "has", "don't": "doesn't", "dont": "doesn't", "do": "does", "go": "goes"}
_PRESENT = set(
    re.split(
        " ", "live work like love hate enjoy prefer take eat drink play drive use own speak run want earn"
    )
)
_NAME = re.compile(r"(?<=[a-z] )[A-Z][a-z]+")
_REMARKS = """long story;about time;it's been a month;feels strange;so glad;believe it or not;haven't looked back;
going on three weeks;just so you know;best thing ever;who would have thought;not that anyone asked""".replace(
    "\n", ""
).split(";")
_ENDED = re.compile(r"\b(?:quit|stopped|gave up|sold|moved|switched|left|came off)\b(?: \w+){1,3}\.?$")
_WHEN = (
    "last week;two years ago;a month ago;in the spring;five weeks ago;recently;yesterday;at new year".split(
        ";"
    )
)
_BREAKS = ["\n\n", "\n\n", "\n", " "]


class Example(NamedTuple):
    sentences: list[Sentence]
    labels: list[str]
    english: bool = True


def lines(folder: str) -> list[str]:
    files = sorted((HERE / folder).iterdir())
    return list(
        dict.fromkeys(filter(None, (line for f in files for line in f.read_text("utf-8").splitlines())))
    )


def held_out(key: str) -> bool:
    return zlib.crc32(key.encode()) % 10 == 0


def parts_of(line: str) -> Parts:
    _, *rest = re.split(rf"\{{\{{({'|'.join(LABELS)}|asked)\}}\}} ?", line.replace("\\n", "\n"))
    return list(zip(rest[::2], rest[1::2], strict=True))


def _label(shares: dict[str, int]) -> str:
    """A sentence with a paste in it is not kept, unless most of it is a fact."""
    facts = sum(size for label, size in shares.items() if label in KINDS)
    order = ["private", "forget", *(["quoted"] if shares.get("quoted", 0) > facts else []), *LABELS]
    return next(label for label in order if label in shares)


def example(parts: Parts) -> Example:
    """Cut as the extractor cuts it."""
    question = parts[0][1] if parts[0][0] == "asked" else ""
    parts = parts[bool(question) :]
    marks = [label for label, text in parts for _ in text]
    sentences, labels = split("".join(text for _, text in parts))[:16], []
    for sentence in sentences:
        own = marks[sentence.start : sentence.start + len(sentence.text)]
        labels.append(_label({label: own.count(label) for label in set(own)}))
    if question and sentences:
        sentences[0] = answering(question, sentences[0].text) or sentences[0]
    return Example(sentences, labels)


def sloppy(text: str) -> str:
    return text.lower().replace("'", "").rstrip(". ") + " " * text.endswith(" ")


def about(name: str, *texts: str) -> list[str]:
    """As an agent would word them for `remember`: "Tom lives in Ely"."""

    def reworded(found: re.Match[str]) -> str:
        verb = found[2] or "am"
        regular = verb + "s" * (verb in _PRESENT)
        return f"{name} {found[1] or ''}{_THIRD_PERSON.get(verb, regular)}"

    subject = r"(?i)\bI(?:'?m\b| (just |now |no longer |still |also |really |never )?([\w']+))"
    return [re.sub(r"(?i)\bmy\b", f"{name}'s", re.sub(subject, reworded, text)).rstrip(".") for text in texts]


def _stopped(text: str) -> str:
    text = text.strip()
    return text[0].upper() + text[1:] + "." * text[-1].isalnum()


def _listed(rng: random.Random, facts: Parts) -> Parts:
    gap = rng.choice(_BREAKS)
    return [
        (label, (_stopped(text) if gap == " " or rng.random() < 0.7 else text.strip()) + gap)
        for label, text in facts
    ]


def recombined(turns: Sequence[Parts], rng: random.Random) -> Iterator[Parts]:
    """The same sentence as the user's own and as a paste, so that only its place can tell."""
    alone = [turn[0] for turn in turns if len(turn) == 1 and len(split(turn[0][1])) == 1]
    facts = [part for part in alone if part[0] in KINDS and not part[1].endswith("?")]
    claims = [*facts, *(part for part in alone if part[0] == "forget")]
    fillers = [
        part for part in alone if part[0] in ("chat", "task") and len(part[1]) < 60 and ":" not in part[1]
    ]
    for turn in turns:
        labels = [label for label, _ in turn]
        if (
            labels[:2] == ["task", "quoted"]
            and len(turn[0][1]) < 160
            and not re.search(r"[`{}=<;]", turn[1][1])
        ):
            for _ in range(3):
                paste = [("quoted", text) for _, text in _listed(rng, rng.sample(claims, rng.randint(1, 2)))]
                own = _listed(rng, [rng.choice(facts)]) if rng.random() < 0.2 else []
                lead = turn[0][1]
                if lead.rstrip().endswith(":"):
                    lead = lead.rstrip()[:-1] + rng.choice([": ", ":\n", ":\n\n", "\n\n"])
                yield [*own, ("task", lead), *paste]
        if rng.random() < 0.3:
            yield [(label, text if label == "asked" else sloppy(text)) for label, text in turn]
    for part in alone:
        if rng.random() < 0.3 and (part[0] in KINDS or part[0] in ("chat", "forget")):
            yield [(part[0], _stopped(part[1]))]
    tasks = [text.strip() for label, text in alone if label == "task"]
    for _ in range(len(tasks) // 3):  # real requests run on far longer than written ones
        first, *rest = rng.sample(tasks, rng.randint(2, 4))
        joints = (rng.choice([", ", " and ", ", and ", " "]) + text[0].lower() + text[1:] for text in rest)
        yield [
            ("task", "".join(text.rstrip(".?!") for text in (first, *joints)) + rng.choice(["", "?", "."]))
        ]
    for _ in range(len(facts) // 2):
        own = rng.sample(facts, rng.choice([1, 1, 2, 2, 3, 4, 8]))
        own.insert(rng.randint(0, len(own)), rng.choice(fillers))
        yield _listed(rng, own)


def revalued(pairs: Sequence[list[str]], rng: random.Random) -> Iterator[list[str]]:
    """Where the newer statement does not mention the older's value, any other value in that frame would do."""
    free = [
        pair for pair in pairs if len(words := pair[1].split()) in (4, 5, 6) and words[1] in ("live", "work")
    ]
    free = [
        p
        for p in free
        if set(terms(p[1].split(None, 3)[3])).isdisjoint(terms(p[2])) and how_far(*p[1:]) != "near"
    ]
    values: dict[str, list[str]] = {}
    for label, older, _ in free:
        if label == "update":
            values.setdefault(" ".join(older.lower().split()[:3]), []).append(older)
    for label, older, newer in free:
        for other in rng.choices(values.get(" ".join(older.lower().split()[:3]), [older]), k=4):
            if how_far(other, newer) == how_far(older, newer):
                yield [label, other, newer]
        if (
            label != "unclear"
            and newer.lower().split()[:2] == older.lower().split()[:2]
            and len(newer.split()) < 7
            and "now" not in newer
        ):
            yield [label, older, re.sub(r"(\.?)$", r" now\1", newer, count=1)]
    for olders in values.values():
        for older in olders:
            other = rng.choice(olders)
            if set(terms(other.split(None, 3)[3])).isdisjoint(terms(older)) and how_far(older, other) in (
                "far",
                "none",
            ):
                yield ["update", older, re.sub(r"(\.?)$", r" now\1", other, count=1)]


def reworded(pairs: Sequence[list[str]], rng: random.Random) -> Iterator[list[str]]:
    """With other numbers and names, or with a remark, none of which changes the label."""
    names = sorted(
        {name for pair in pairs if how_far(*pair[1:]) == "none" for name in _NAME.findall(pair[1])}
    )
    for label, older, newer in pairs:
        both = f"{older}|{newer}"
        found = sorted({*re.findall(r"\d+", both), *(_NAME.findall(both) if "ork" in older else ())})
        if found and label != "same":
            others = {
                old: str(rng.randint(2, 10 ** rng.randint(1, 3))) if old.isdigit() else rng.choice(names)
                for old in found
            }
            yield [
                label,
                *re.sub(r"\d+|[A-Za-z]+", lambda word, new=others: new.get(word[0], word[0]), both).split(
                    "|"
                ),
            ]
        if label != "same" and _ENDED.search(newer):
            yield [label, older, f"{newer.rstrip('.')} {rng.choice(_WHEN)}."]
        if label != "same" and rng.random() < 0.35:
            yield [label, older, f"{newer.rstrip('.')}, {rng.choice(_REMARKS)}."]


def unrelated_orders(orders: Sequence[str], cosines: np.ndarray, rng: random.Random) -> Iterator[list[str]]:
    """Two instructions picked at random, and not much alike, nearly always hold together."""
    for _ in range(2 * len(orders)):
        a, b = rng.sample(range(len(orders)), 2)
        if cosines[a, b] < 0.4:
            opening = (
                rng.choice(["", "", "", "From now on, ", "from now on ", "Actually, "])
                if "now" not in orders[b]
                else ""
            )
            yield [
                "distinct",
                orders[a],
                opening + orders[b][0].lower() + orders[b][1:] if opening else orders[b],
            ]
