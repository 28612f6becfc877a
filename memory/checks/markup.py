"""The parts of a turn that its markup shows not to be the speaker's own words."""

import re

# Inside JSON, a line ends at an escaped break or at the end of its string.
_SERVED = (
    r"(?:\[\d{1,6}\] ?\(importance: ?[\d.]{1,8}, ?decay:|\[said \d{4}-\d\d-\d\d\b|## Memory: )"
    r'.*?(?=\\n|", ?"|"}|$)'
)
_FENCED = r"(?P<fence>```|~~~)(?:[\w+#-]{0,20} ?\n[\s\S]*?(?:(?P=fence)|\Z)|[\s\S]{0,2000}?(?P=fence))"
_QUOTED = r"^ {0,3}>(?: |>).*"
_INJECTED = (
    r"<(?P<tag>[\w-]{0,30}?(?i:system|context|reminder|tool|function|document|environment|instruction|memor|result)"
    r"[\w-]{0,30})(?: [^<>]{0,200})?>(?:(?=\n)[\s\S]*?(?:</(?P=tag)>|\Z)|[\s\S]{0,4000}?</(?P=tag)>)"
)
_WRAPPER = r"</?(?i:(?:user|human)[\w-]{0,20}|query|message|input)>"
_TIME = r"(?:\d{1,4}[-/.]\d\d?[-/.]\d{1,4},?[ T])?\d\d?:\d\d[\d:.+Z-]{0,16}(?: ?(?i:[ap]m|utc))?"
# A mention that is the sentence's subject stays: "@ana is my manager".
_PREFIX = re.compile(
    rf"\A(?:\s*(?:(?:<@[!\w|]{{1,40}}>|@[\w.-]{{1,40}}+)(?!['’]| (?:is|has|was|and)\b)"
    rf"|[\[(]{_TIME}[\])]|(?=\d+[-/.]){_TIME})"
    r"(?:[:,]| -)?){1,6}\s*"
)
_QUOTED_PARAGRAPH = re.compile(r'(?<=\n)["“][^"“”]{1,2000}["”] *(?=\n|\Z)')
_CONTEXT = re.compile(_SERVED, re.MULTILINE)
# A search holds the interpreter until it matches, even on a thread, and each unclosed tag costs it a look ahead.
_STRAY = r"(?P<stray><)"
_FOREIGN = re.compile("|".join([_SERVED, _FENCED, _QUOTED, _INJECTED, _WRAPPER, _STRAY]), re.MULTILINE)


def _without_foreign(text: str, gap: str) -> str:
    return _PREFIX.sub("", _FOREIGN.sub(lambda found: found["stray"] or gap, text))


def without_context(text: str) -> str:
    """The text without the lines that Ebbing served."""
    return _CONTEXT.sub("", text)


def own_words(text: str) -> str:
    """Without served context, code blocks, `>` quotations, a framework's blocks, or a leading mention or time."""
    return _without_foreign(text, "\n")


def own_stretches(text: str) -> list[str]:
    """The same, cut where something was taken out, and without paragraphs that stand wholly in quotation marks."""
    return _QUOTED_PARAGRAPH.sub("\0", _without_foreign(text.replace("\0", " "), "\0")).split("\0")
