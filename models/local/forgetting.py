"""Which memories a request to forget is about."""

import math
import re
from collections.abc import Sequence

from ebbing.memory import content_words, terms
from ebbing.schemas import Memory

from ..embedders.minilm import MiniLM

_ASKING = frozenset(
    terms("""forget delete remove erase wipe clear drop scrub scratch purge unlearn disregard discard strike
    stop remember memory memories note record said say told tell mentioned shared wrote typed everything thing
    stuff bit part info information detail fact know store stored save saved keep earlier previous
    last message yesterday ago pls plz want need like actually ok sorry never dont longer anymore
    u ur im ive take get rid regarding related whole""")
)
_ABOUT_IT, _SURELY_ABOUT_IT = 0.33, 0.5
_NEARLY_THE_BEST = 0.85
_OF_MEMORY = re.compile(r"(?i)\b(?:said|told|mentioned|shared|remember|memory|save|store)\b")
_FORGET = re.compile(r"(?i)(?:(n['’o]?t|never)(?: ever| you)? forget\b|\bforget (?:that|what|everything)\b)")
_TOLD_TO = re.compile(r"(?i)(?:^|\b(?:you to|(?:can|could) you|please|pls) )$")
_EVERYTHING = re.compile(r"(?i)\b(?:everything|all)\b.*\babout me\b")


def least_chance(sentence: str) -> float:
    """How sure the network must be that it asks to forget. "Don't forget" never does."""
    if not (found := _FORGET.search(sentence)):
        return 0.45
    return math.inf if found[1] else 0.1 if _TOLD_TO.search(sentence, 0, found.start()) else 0.3


def topic_of(request: str) -> str:
    return " ".join(word for word in content_words(request) if not _ASKING.issuperset(terms(word)))


def means_the_last_turn(request: str) -> bool:
    """A bare "delete that" is more often about the assistant's answer."""
    return (
        not topic_of(request) and not _EVERYTHING.search(request) and _OF_MEMORY.search(request) is not None
    )


async def covered(request: str, memories: Sequence[Memory], embedder: MiniLM) -> list[Memory]:
    """Those with all the words of its topic, and the closest in meaning."""
    if not (topic := topic_of(request)) or not memories:
        return list(memories) if _EVERYTHING.search(request) else []
    english, wanted = embedder.reads_as_english(request), set(terms(topic))
    vectors = await embedder.embed([topic if english else request, *(memory.fact for memory in memories)])
    shares = [len(wanted.intersection(terms(memory.fact))) / len(wanted) for memory in memories]
    scores = [
        float(vector @ vectors[0]) + share / 3 for vector, share in zip(vectors[1:], shares, strict=True)
    ]
    least = max(_ABOUT_IT, _NEARLY_THE_BEST * max(scores))
    return [
        memory
        for memory, share, score in zip(memories, shares, scores, strict=True)
        if share == 1 or score >= max(least, _SURELY_ABOUT_IT * memory.safety)
    ]
