"""The LLM path on hard conversations. A model wrote them, and another answered Ebbing's prompts without the labels."""

from pathlib import Path

from ebbing import Settings
from ebbing.evaluation.golden import read_golden
from ebbing.evaluation.run import score
from harness.recorded_llm import RecordedLLM

HERE = Path(__file__).parent


async def test_what_a_capable_model_answers_reaches_the_store():
    with RecordedLLM(file=HERE / "llm_answers.jsonl") as llm:
        settings = Settings.load(openai_api_key=llm.api_key, openai_base_url=llm.url)
        report = await score(settings, read_golden(HERE / "llm_conversations.jsonl"), lambda _: None)
    assert llm.unanswered == []
    print({name: (share.count, share.of) for name, share in report.measures.items()}, report.misses)
    missed = {name: share.of - share.count for name, share in report.measures.items()}
    assert (missed["found"], missed["safety_kept"], missed["updates"]) == (0, 0, 0)
    assert [report.measures[name].count for name in ("retired", "leaked", "failed")] == [0, 0, 0]
