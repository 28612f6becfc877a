import pytest


async def exchange(embedded, question, answer):
    await embedded.add({"role": "assistant", "content": question}, user_id="u", wait=True)
    await embedded.add(answer, user_id="u", wait=True)
    return [memory for memory in await embedded.memories("u") if memory.safety]


@pytest.mark.parametrize(
    ("question", "answer", "allergen"),
    [
        ("Thanks. Any allergies I should know about?", "Yep, aspirin.", "aspirin"),
        ("Are you allergic to iodine?", "Yes, I am.", "iodine"),
        ("Is your son allergic to anything?", "Walnuts and eggs", "eggs"),
        ("Do you have any food allergies?", "yeah, celery", "celery"),
    ],
)
async def test_a_short_answer_about_allergies_is_kept_without_an_llm(embedded, question, answer, allergen):
    (memory,) = await exchange(embedded, question, answer)
    assert (memory.tier, memory.quote) == ("immutable", answer)
    assert allergen in memory.fact


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("Do you have any allergies?", "No, none."),
        ("Are you allergic to iodine?", "I don't think so."),
        ("Would you like tips on your allergy season?", "Yes"),
        ("Do you like walnuts?", "Yes, I do."),
        ("Any allergies?", "Why do you ask?"),
    ],
)
async def test_other_short_answers_make_no_safety_fact(embedded, question, answer):
    assert await exchange(embedded, question, answer) == []
