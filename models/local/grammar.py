"""What a sentence's grammar settles before any classifier: its language, and which parts assert anything."""

import re
import unicodedata

from ebbing.memory import danger

_LAST_LATIN_LETTER = "\u024f"
_FIRST_UNSPACED_LETTER = "\u0e00"
_LEAST_UNSPACED_LETTERS = 3
_MOST_CLAUSES = 4
_ENGLISH = re.compile(r"\b(?:my|the|is|are|and|to|of|you|it|this|that|for|with|at|we|what|i)\b")
_OTHER_LATIN = re.compile(
    r"\b(?:yo|soy|tengo|mi|mis|estoy|vivo|gusta|trabajo|y|el|la|los|las|una?|en|de|je|suis|ai|mon|ma|mes|une"
    r"|dans|et|est|ich|bin|mein|meine|und|ist|habe|eu|sou|meu|minha|tenho|uma|em|sono|ho|mio|mia|il|di|ik|mijn"
    r"|een|jag|jeg|är|jestem|mam|saya|aku|tôi|benim|ako)\b"
)
_PERSONAL = re.compile(r"(?i:\b(?:i|im|my|we|our|us|he|she|his|her|they|user)\b)|\d| [A-Z]|^\w+ \w+s\b")
_FIRST_PERSON = re.compile(r"(?i)\b(?:i|im|my|we|our)\b")
_INTERJECTIONS = r"(?:(?:so|and|but|also|ok|okay|hey|hi|well|btw|now|oh|wow)\W+)*"
_ASKS = re.compile(
    rf"(?i){_INTERJECTIONS}(?:(?:what|where|when|why|who|how|which)(?:['’]?s| (?:do|does|did|is|are|was|can"
    r"|should|would|will|much|many))|(?:do|does|did|can|could|should|would|will|am|is|are) (?:i|you|we|it|there)"
    r"|i(?: want| need| would like|['’]d like) to know|i wonder)\b"
)
_SUPPOSES = re.compile(
    rf"(?i){_INTERJECTIONS}(?:(?:imagine|suppose|supposing|pretend|assume|hypothetically|what if|say i|were i"
    r"|let['’]?s (?:say|pretend|imagine|assume))\b|if (?!you|it helps|that helps).*(?:\bwould|['’]d|\bcould)\b)"
)
# Words to be worked on or put in somebody's mouth: a quotation, or what follows "Translate this:".
_MATERIAL = re.compile(
    r"""["“«][^"“”«»]{1,300}["”»]|(?<!\w)['‘](?:[^'‘’]|['’](?=\w)){1,300}['’](?!\w)"""
    r"|^(?P<order>(?i:[^:]{0,20}\b(?:translate|proofread|rewrite|rephrase|correct|continue)\b)[^:]{0,60}):.+"
)
# Not "at the moment", which as often means "these months".
_THE_MOMENT = re.compile(
    r"(?i) ?\b(?:right now|rn|(?-i:atm)|as we speak|today|tonight"
    r"|this (?:morning|afternoon|evening))\b(?!['’])"
)
_GOES_ON = re.compile(
    r"(?i)\b(?:am|is|are|ha(?:s|ve)|will|must|should|needs?|since|still|yet|until|due)(?:n['’]t)?\b"
    r"|['’](?:m|re|ve|ll)\b|\b(?:it|he|she|that)['’]s\b|\b(?:ca|wo|do|does)n['’]t\b"
)
_ADDRESSED = re.compile(r", [A-Z][a-z]+(?=[.!]*$)")
_OWN_CLAUSE = re.compile(
    r"(?i)(?:[,;:—–]| -|\b(?:and|but|so|because|since|as|given|given that|(?:did|do) you know|did i (?:mention"
    r"|tell you)|remember|remember that|note that|mind that)) (?=(?:i|im|my|we|our|she|he)\b)|, so "
)
_OWN_START = re.compile(rf"(?i){_INTERJECTIONS}(?:i|im|my|we|our|she|he|as an?|since|because|being)\b")
_QUESTION_TAIL = re.compile(
    r"(?i)(?:[,;:—–]| -| so| and| but) (?:(?:so|and|but) )?(?:what|which|where|when|why|who|how|any|got any"
    r"|can|could|should|would|do|does|did|is|are|have you|right|you)\b"
)


def is_english(sentence: str) -> bool:
    letters = [c for c in sentence if c.isalpha()]
    if 3 * sum(c > _LAST_LATIN_LETTER for c in letters) > len(letters):
        return False
    lowered = sentence.lower()
    return bool(_ENGLISH.search(lowered)) or not _OTHER_LATIN.search(sentence[:1].lower() + sentence[1:])


def is_personal(sentence: str) -> bool:
    """Whether it mentions a person, a name or a number."""
    return bool(_PERSONAL.search(sentence))


def is_question(sentence: str) -> bool:
    return sentence.rstrip("!\"'”’) ").endswith(("?", "？", "؟")) or bool(_ASKS.match(sentence))


def without_the_moment(sentence: str) -> str:
    return _THE_MOMENT.sub("", sentence).lstrip(", ")


def goes_on(sentence: str) -> bool:
    """Whether some of it is about the present or the future."""
    return bool(_GOES_ON.search(sentence))


def is_substantial(sentence: str) -> bool:
    """More than a greeting, in any language."""
    unspaced = sum(c >= _FIRST_UNSPACED_LETTER and unicodedata.category(c) == "Lo" for c in sentence)
    return len(sentence.split()) > 1 or unspaced >= _LEAST_UNSPACED_LETTERS


def _without_material(sentence: str) -> str:
    """A quoted title stays. So does a danger: who has "I'm allergic to nuts" translated probably is."""
    if danger(sentence) or (_OWN_START.match(sentence) and not is_question(sentence)):
        return sentence
    return _MATERIAL.sub(
        lambda found: found["order"] or "this" if _FIRST_PERSON.search(found[0]) else found[0], sentence
    )


def assertions(sentence: str) -> list[str]:
    """The sentence and the speaker's own clauses in it. A question asserts only those clauses."""
    if _SUPPOSES.match(sentence):
        return []
    sentence = _ADDRESSED.sub("", _without_material(sentence))
    parts = _OWN_CLAUSE.split(sentence, _MOST_CLAUSES)
    if not is_question(sentence):
        return list(dict.fromkeys([sentence, *filter(_OWN_START.match, parts)]))
    own = (_QUESTION_TAIL.split(part, 1)[0].rstrip("?, ") for part in parts if _OWN_START.match(part))
    return [part for part in dict.fromkeys(own) if not _ASKS.match(part)]
