import pytest

from bench import cold, driving, ingest
from bench.common import Options, facts
from bench.llm import LLMProcess


@pytest.fixture
def options(tmp_path):
    with Options(quick=True, folder=tmp_path, peer=False) as options:
        yield options


async def test_ingest_counts_the_turns_and_the_calls_that_they_shared(options):
    with LLMProcess(options.scratch(), 0) as llm:
        _, turns, _, calls = await ingest.measure(options, "embedded", llm, driving.backlog(3, 4))
    assert turns == 12
    assert 3 <= calls < turns


async def test_a_cold_recall_is_set_against_a_bare_fetch(options):
    _, first, bare, ratio, _ = await cold.measure(options, "embedded", {"a": facts(60), "b": facts(60)})
    assert ratio == first / bare


async def test_a_timing_of_calls_that_find_nothing_is_void():
    async def nothing(question):
        return []

    with pytest.raises(RuntimeError, match="void"):
        await driving.timed(nothing, ["Anything?"] * 30)
