"""What sort of statement a memory is, by its English wording: whose it is, and whether it tells what holds."""

import re

from ebbing.schemas import Fact

_SAME_PERSON = {
    word: line.split()[0]
    for line in (
        "mother mum mom",
        "father dad",
        "manager boss supervisor",
        "partner wife husband spouse girlfriend boyfriend",
        "grandmother grandma",
        "grandfather grandpa",
        "neighbour neighbor",
        "colleague coworker",
        "doctor gp",
    )
    for word in line.split()
}
_OTHERS = """fiance fiancee landlord landlady dentist therapist broker realtor agent accountant sister brother son
daughter parents grandparent dog cat friend mate buddy cousin aunt uncle niece nephew kid client student teacher
roommate flatmate classmate teammate ex patient customer"""
_PEOPLE = {
    form: _SAME_PERSON.get(word, word.removesuffix("s"))
    for word in (*_OTHERS.split(), *_SAME_PERSON)
    for form in (word, f"{word}s")
}
_SUBJECT = re.compile(r"(?:my|our|an?|(?:the )?user['’]s) (\w+)(?: (\w+))?(?P<owns>['’])?")
_ABOUT_ME_TOO = re.compile(r"\b(?:i|me|we|us|(?:suggest|recommend|advis|prescrib)\w+)\b")
# A leading space is searched for several times faster than a word boundary.
_CHANGE = re.compile(
    r" (?:(?<!right )now|nowadays|these days|lately|instead|any ?more|no longer|since|new|from \w+ on|as of"
    r"|switched|changed|moved|relocated|started|stopped|quit|joined|became|replaced?|swapped|traded|upgraded"
    r"|sold|left|outgr[eo]wn?|actually|correction|gave up|(?:took|taken) (?:up|over))\b"
)
_BYGONE = re.compile(
    r" (?:(?<!['’]m )(?<!\bam )(?<!\bgot )used to|back (?:then|when)|(?:when|while) (?:i|we) (?:was|were|had|\w+ed)"
    r"|(?:my|our) (?:old|former|previous)|i once)\b"
)
_OCCASION = re.compile(
    r"(?:i|we) (?:just )?(?:\w+[^e\W]ed|had|saw|went|ate|drank|met|took|spoke|found|(?:need|have) to)\b"
    r"|i['’]m going to |remind me |(?:there|the|an?) (?:\w+ ){0,4}(?:was|were) "
)
_INTRODUCES = re.compile(r"(?: \w+)? is (?:now )?(?:called|named|[A-Z])")
_FIRST_PERSON = re.compile(r"(?i)\b(?:i|im|ive|my|we|our)\b")
_THE_USER = re.compile(r"^(?:The u|U)ser(['’]s| is| has|\b)")
_MINE = {"'s": "My", " is": "I am", " has": "I have", "": "I"}
_HEDGE = re.compile(
    r"\b(?:also|too\b(?! \w)|as well|maybe|might|perhaps|wish|if|kidding|joking|sometimes|temporar\w+)\b"
)
_REMINDER = re.compile(
    r"(?i)\b(?:do ?n['’o]?t|never)(?: ever| you)? forget\b(?: that|:|,)? ?(?=(?:i|im|my|we|our)\b)"
    r"|^(?:please )?(?:remember|note|save|keep in mind)(?: this| that)?[:,]? (?=(?:i|im|my|we|our)\b)"
)
_ALWAYS = re.compile(
    r"(?i)\b(?:always|never|\w*n['’o]?t ever|whenever|from now|going forward|future|call me|every time|stop)\b"
)
_READ_CHARS = 300


def _text(fact: Fact) -> str:
    return fact.fact[:_READ_CHARS].lower()


def people(words: list[str]) -> set[str]:
    return {_PEOPLE[word] for word in words if word in _PEOPLE}


def whose(fact: Fact) -> str | None:
    """The other person whom it is about: "my aunt drinks …", "my dad's phone …".

    Who my boss is, where my wife and I live, and what my doctor advised are facts of mine.
    """
    subject = _SUBJECT.match(text := _text(fact))
    person = subject and (_PEOPLE.get(subject[1]) or _PEOPLE.get(subject[2]))
    if not subject or not person or _ABOUT_ME_TOO.search(text):
        return None
    return person if subject["owns"] or not _INTRODUCES.match(fact.fact, subject.end(1)) else None


def tells_of_change(fact: Fact) -> bool:
    return _CHANGE.search(f" {_text(fact)}") is not None


def is_for_always(text: str) -> bool:
    return _ALWAYS.search(text) is not None


def is_hedged(fact: Fact) -> bool:
    """It adds to what holds, or is not quite meant."""
    return _HEDGE.search(_text(fact)) is not None


def is_passing(fact: Fact) -> bool:
    """An occasion, an errand or a reminiscence, which says little of what holds now."""
    text = _text(fact)
    return bool(_OCCASION.match(text) or _BYGONE.search(f" {text}")) and not tells_of_change(fact)


def in_first_person(text: str) -> bool:
    return _FIRST_PERSON.search(text) is not None


def as_said(fact: str) -> str:
    """An LLM's "User is allergic" as the user would put it."""
    return _THE_USER.sub(lambda found: _MINE[found[1].replace("’", "'")], fact)


def without_reminder(text: str) -> str:
    """A "Don't forget that I'm vegan" or "Remember this: …" must never be read as a request to forget."""
    return _REMINDER.sub("", text) or text
