"""Which memories a request to forget is about."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from ebbing.memory import content_words, terms
from ebbing.schemas import Memory

from ..embedders.minilm import MiniLM

_ASKING = frozenset(
    terms("""forget delete remove erase wipe clear drop scrub scratch purge unlearn disregard discard strike
    stop remember memory memories note record said say told tell mentioned shared wrote typed everything thing
    stuff bit part info information detail fact know stored saved keep earlier previous last message yesterday
    ago pls plz want need like actually
    ok sorry never dont longer anymore u ur im ive take get rid regarding related whole""")
)
_ABOUT_IT, _SURELY_ABOUT_IT = 0.33, 0.5
_NEARLY_THE_BEST = 0.85
_JUST_NOW = timedelta(hours=1)


async def covered(request: str, at: datetime, memories: Sequence[Memory], embedder: MiniLM) -> list[Memory]:
    """Those with all the words of its topic, and the closest in meaning. With no topic, what was just said."""
    if not memories:
        return []
    topic = " ".join(word for word in content_words(request) if not _ASKING.issuperset(terms(word)))
    if not topic:
        last = max(memory.stated_at for memory in memories)
        return [memory for memory in memories if memory.stated_at == last and at - last <= _JUST_NOW]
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
