import time

import pytest

from ebbing.models.local.sentences import answering, entities, sentences
from ebbing.schemas import MAX_CONTENT_CHARS, MAX_FACT_CHARS


@pytest.mark.parametrize(
    "parts",
    [
        ["I row.", "Do you?", "I do!"],
        ["Dr. Okoro gave me 2.5 mg, e.g. at night.", "My email is a.b@example.org."],
        ["I take vitamin D.", "I feel fine."],
        ['He said "go."', "So we went..."],
        ["我住在成都。", "你呢？"],
        ["मैं शिक्षक हूँ।", "मुझे चाय पसंद है।"],
    ],
)
def test_sentences_end_where_a_reader_ends_them(parts):
    assert sentences(" ".join(parts)) == parts


def test_each_line_of_a_list_is_a_sentence():
    assert sentences("- I row\n- I knit\r\n\n2) I bake\n---") == ["I row", "I knit", "I bake"]


@pytest.mark.parametrize("unit", ["word ", "字", "a.", "Dr. ", "a!!!!!!!!!"])
def test_a_long_document_is_cut_quickly_and_loses_nothing(unit):
    text = unit * (MAX_CONTENT_CHARS // len(unit))
    start = time.process_time()
    pieces = sentences(text)
    assert time.process_time() - start < 1
    assert max(map(len, pieces)) <= MAX_FACT_CHARS
    assert "".join(pieces).replace(" ", "") == text.replace(" ", "")


def test_a_short_answer_is_joined_to_the_last_question():
    assert answering("Noted. Which gym? Just curious.", "the big one").text == "Which gym: the big one"
    assert answering("Noted.", "the big one") is None
    assert answering("Which gym?", "word " * 20) is None


@pytest.mark.parametrize(
    ("sentence", "names"),
    [
        ("My aunt Zoë moved to Cape Town in March.", ("Zoë", "Cape Town")),
        ("Marek lives near Marek's shop.", ("Marek",)),
        ("Running is what I do on Mondays.", ()),
        ("It is lovely.", ()),
    ],
)
def test_entities_are_the_names(sentence, names):
    assert entities(sentence) == names
