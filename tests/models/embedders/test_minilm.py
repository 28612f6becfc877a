"""A text has one vector, however it gets there."""

import random
from unittest.mock import Mock

import numpy as np

from ebbing.models import MiniLM

WORDS = [
    "I",
    "my",
    "sister",
    "rows",
    "on",
    "Sundays,",
    "allergic",
    "to",
    "shellfish;",
    "moved",
    "Graz",
    "2031",
    "ünïcödé",
    "東京",
]


async def test_a_vector_is_the_same_as_a_query_in_any_batch_and_when_remembered():
    chance, model = random.Random(3), MiniLM()
    texts = [" ".join(chance.choices(WORDS, k=chance.randint(1, 9))) for _ in range(40)] + ["word " * 70, ""]
    alone = np.array([await model.embed_query(text) for text in texts])
    for _ in range(3):
        picked = chance.choices(range(len(texts)), k=35)
        vectors = await model.embed([texts[i] for i in picked])
        assert np.array_equal(vectors, alone[picked])
        vectors[:] = 0
    assert (await model.embed([])).shape == (0, 384)
    await model.close()


async def test_facts_are_embedded_where_a_thread_may_not_lower_its_priority(monkeypatch):
    monkeypatch.setattr("os.nice", Mock(side_effect=PermissionError))
    assert (await MiniLM().embed(["I row."])).shape == (1, 384)
