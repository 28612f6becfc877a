"""Message lists as applications hold them."""

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from openai.types.chat import ChatCompletionContentPartText, ChatCompletionMessage
from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage, ResponseReasoningItem

from ebbing import Turn
from ebbing.schemas import Invalid

HOME, OTHER = "I live in Lisbon.", "I work as a nurse."
CALL = {"id": "c", "type": "function", "function": {"name": "weather", "arguments": "{}"}}
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
LISTS = {
    "dicts": [
        {"role": "developer", "content": OTHER},
        {"role": "user", "content": HOME, "name": None},
        {"role": "assistant", "tool_calls": [CALL]},
        {"role": "assistant", "content": None, "function_call": CALL["function"]},
        {"role": "tool", "tool_call_id": "c", "content": OTHER},
    ],
    "objects": (
        {"role": "user", "content": HOME},
        ChatCompletionMessage(role="assistant", tool_calls=[CALL]),
        ChatCompletionMessage(role="assistant", tool_calls=[CALL]).to_dict(),
        ChatCompletionMessage(role="assistant", content=OTHER).model_dump(),
        ChatCompletionMessage(role="assistant", refusal="No."),
    ),
    "parts": [
        {"role": "user", "content": [IMAGE]},
        {"role": "user", "content": [IMAGE, {"type": "text", "text": HOME}]},
    ],
    "part objects": [{"role": "user", "content": (ChatCompletionContentPartText(type="text", text=HOME),)}],
    "responses": [
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": HOME}]},
        ResponseReasoningItem(id="r", type="reasoning", summary=[]),
        ResponseFunctionToolCall(type="function_call", call_id="c", name="weather", arguments="{}"),
        {"type": "function_call_output", "call_id": "c", "output": OTHER},
        ResponseOutputMessage(
            id="m",
            type="message",
            role="assistant",
            status="completed",
            content=[{"type": "output_text", "text": OTHER, "annotations": []}],
        ),
    ],
    "langchain": [
        SystemMessage(OTHER),
        HumanMessage(HOME),
        AIMessage(OTHER),
        ToolMessage(OTHER, tool_call_id="c"),
    ],
    "mixed": [Turn(user_id="alice", role="assistant", content=OTHER), HOME],
}


@pytest.mark.parametrize("kind", LISTS)
async def test_every_message_is_a_turn_and_only_the_users_words_are_kept(embedded, kind):
    before = repr(LISTS[kind])
    ids = await embedded.add(LISTS[kind], user_id="alice", wait=True)
    assert len(set(ids)) == len(LISTS[kind])
    assert [memory.fact for memory in await embedded.memories("alice")] == [HOME]
    assert repr(LISTS[kind]) == before


async def test_one_message_object_is_one_turn(embedded):
    assert (
        len(await embedded.add(ChatCompletionMessage(role="assistant", content="Hi"), user_id="alice")) == 1
    )


@pytest.mark.parametrize(
    ("turns", "cause"),
    [
        (None, "0: a turn is text or a message, not NoneType"),
        (HOME.encode(), "not bytes"),
        ([HOME, 7], "1: a turn is text or a message, not int"),
        ([HOME, [HOME]], "not list"),
        ([HOME, {"role": "user", "text": OTHER}], "1.content"),
        ([HOME, {"content": OTHER}], "1.role"),
        ([HOME, {"type": "message", "content": OTHER}], "1.role"),
    ],
)
async def test_a_bad_message_is_named_and_none_of_its_list_is_accepted(embedded, turns, cause):
    with pytest.raises(Invalid, match=cause):
        await embedded.add(turns, user_id="alice")
    await embedded.settle()
    assert await embedded.memories("alice") == []
