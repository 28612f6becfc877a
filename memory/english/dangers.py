"""Tells a stated allergy or like danger from a denial, a question, a topic and a figure of speech."""

import re
from collections.abc import Iterator

from ..text_cache import text_cache
from .quotes import words


def _any_of(source: str) -> re.Pattern[str]:
    """Alternatives, one to a line or split by `|`, for text that `words` has folded."""
    return re.compile("|".join(line.strip() for line in source.strip().splitlines()))


_DANGER = _any_of(
    r"""
    \b(?!hypo|hipo|anti)\w{0,30}?(?:al+erg(?!ist|olog|en)|alerj|an+a(?:ph|f)[iy]la[xkcst]|аллерг|алерг|анафила)
    \b(?:c[o]?eliac|celiaq|coeliaq|cœliaq|coeliak|celiak|zoliak|целиак|epi ?pen|uczul|αλλεργ|di ung\b)
    \b(?:malignant hyperthermia|g6pd|favism|ha?emophilia)
    \b(?:throat|airways?|tongue) (?:\w+ ){0,2}(?:clos|swell)|\bstops? (?:me|him|her) breathing
    过 敏|過 敏|ア レ ル キ|ア ナ フ ィ ラ|乳 糜 泻|حساسي|אלרגי|एलर्जी|แ พ ้ (?:ย า|อ า|ถ|ก)
"""
    + " ".join(words("알레르기"))
)
_NOT_BEFORE = _any_of(r"""
    \b(?:not|no|never|isnt|arent|wasnt|aint|dont|doesnt|didnt|without|neither|nor|denies|zero|non)\b
    \b(?:outgr[eo]wn?|gr[eo]wn? out of|used to|ruled out|negative for)\b
    \b(?:nicht|kein\w*|pas|aucune?|sans|nao|sem|sin|ningun\w*|nessun\w*|niet|geen|nie|inte|не|нет)\b|不|没|沒
""")
# Words that may stand between a negation and the danger that it denies.
_BETWEEN = _any_of(r"""
    \b(?:an?|any|the|my|his|her|their|be|been|being|have|has|had|got|longer|more|known|really|actually)\b
    \b(?:truly|even|at all|think|believe|im|i|am|is|hes|shes|suffer|from|to|history|of|food|drug|or)\b
    \b(?:soy|es|tengo|tiene|sou|e|tenho|tem|sono|ho|ha|de|mehr|jestem|mam)\b|有|是
""")
_NOT_AFTER = _any_of(r"""
    ^\w* (?:\w+ ){0,3}?(?:is gone|has gone|went away|ruled out|was wrong|negative|yok|degil|нет)\b
    ^\w* (?:free|friendly|none)\b|は あ り ま せ|は な い|か あ り ま せ|し ゃ な い
""")
_SUPPOSED = _any_of(r"""
    \b(?:if|whether|suppose|imagine|pretend|wish|ob|falls) (?!it |i (?:ment|told|said))(?:\w+ ){0,4}$
    \b(?:nobody|no one|none of) (?:\w+ ){1,5}$|^(?:explain|describe|define|write) (?:(?!my|our|im|i )\w+ ){0,5}$
    \b(?:about|research\w*|stud(?:y|ies|ying)|treats?) (?:(?!my|his|her|the|our|users)\w+ )?$
    \b(?:speciali[sz]\w+ in|(?:paper|essay|talk|book) on) (?:\w+ )?$
""")
_TOPIC = _any_of(
    r"^\w* (?:clinic|nurse|doctor|specialist|research\w*|season|awareness|tests?|testing|labels?)\b"
)
_OWNED = _any_of(
    r"\b(?:im|i am|i have|ive|my|our|shes|hes|who is|whos|who has|soy|tengo|je suis|jai|ich bin)\b"
)
_INVERTED = _any_of(
    r"\b(?:am|could|might|can|do|would) i (?:\w+ ){0,3}$|^(?:is|are|does|could|might) (?:my|our) "
)
_ALLERGEN = _any_of(r"""
    nuts?\b|fish|milk|dairy|lactose|\beggs?\b|wheat|gluten|\bsoy|sesame|shrimp|prawn|latex|cillin|sulfa|aspirin
    ibuprofen|codeine|antibiotic|medic|drug|\bbees?\b|wasp|sting|pollen|dust|\bcats?\b|\bdogs?\b|nickel|\bdye
    powder|mou?ld|fruit|berr|perfume
""")
_FIGURATIVE = _any_of(r"""
    \b(?:mondays?|mornings?|meetings?|work|homework|housework|chores|paperwork|exercise|gym|cardio|effort)\b
    \b(?:drama|nonsense|bullshit|bs|lies|liars|idiots|people|crowds|small talk|commitment|change|authority)\b
    \b(?:deadlines?|emails?|spreadsheets?|jargon|buzzwords|cliches|ads|politics|maths?|rules|routine|risk)\b
    \b(?:bureaucracy|conflict|criticism|hype|code|grammar|music|jokes|puns|alarms?|calls|queues|debt|taxes)\b
    \b(?:feedback|lectures|boring|advice|excuses|gossip|rejection|responsibility|spending|selfies)\b
    \b(?:lunes|lundis?|montage?n?|reuniones|reunions|arbeit|trabajo|travail)\b
    \w{3}(?:ness|ism|idity|crisy)\b(?<!humidity)|^\w* to (?:being|doing|getting|waking|paying|waiting|bad)\b
""")
_REACTION = _any_of(r"""
    react|reacc|reakt|intoler|unvertrag|vertr[ae]g|sensitiv|hives|rash|swell|swoll|itch|wheez|breath|asthma
    hay ?fever|adrenalin|epinephrin|hospital|\bsick|\bill\b|vomit|fatal|deadly|kill|danger|avoid|breaks? out
    (?:cant|cannot|can not|must not|mustnt|must never|no puedo?e?) (?:eat|have|take|touch|comer|tomar)
""")
_SKIN = _any_of("hives|rash|swell")
_LIKING = _any_of(r"\b(?:lov|lik|enjoy|prefer|hat|eat|ate|ha[sv]|own)")
_SENTENCE = re.compile(r"[^.!?\n。！？]+[.!?。！？]?")
_CLAUSE = re.compile(
    r"[,;:()—–，、]| - |\b(?:but|because|since|though|although|aber|mais|pero)\b", re.IGNORECASE
)
_ASIDE = re.compile(r" (?:at|in|on|from|during|and|so|which|that|used) ")
_NEAR = 80


def _denied(before: str, after: str) -> bool:
    negations = list(_NOT_BEFORE.finditer(before))
    if negations:
        between = before[negations[-1].end() :]
        # One more word may name the allergen: "no nut allergy", but not "no nuts I'm allergic".
        rest = _BETWEEN.sub("", between).split()
        if not rest or (len(rest) == 1 and between.split()[-1] == rest[0] and rest[0] != "only"):
            return not re.search(r"^no (?:i|im|hes|shes)\b", before[negations[-1].start() :])
    return bool(_NOT_AFTER.search(after))


def _figurative(after: str) -> bool:
    """Only what the allergy is aimed at counts: "to iodine at work" is not an allergy to work."""
    target = _ASIDE.split(" ".join(after.split()[:5]))[0]
    aimed = re.match(r"\w* (?:to|a|al|au|aux|gegen) ", target)
    return bool(aimed and _FIGURATIVE.search(target) and not (_ALLERGEN.search(after) or _SKIN.search(after)))


def _meant(before: str, after: str, asked: bool) -> bool:
    if asked and (_INVERTED.search(before) or not _OWNED.search(before)):
        return False
    return not (
        _denied(before, after) or _SUPPOSED.search(before) or _TOPIC.search(after) or _figurative(after)
    )


def _mentions(text: str) -> Iterator[bool]:
    """For each mention of a danger, whether someone is said to have it."""
    for sentence in _SENTENCE.findall(text):
        clauses = _CLAUSE.split(sentence)
        for place, clause in enumerate(clauses, 1):
            folded = " ".join(words(clause))
            asked = place == len(clauses) and sentence.endswith(("?", "？"))
            for match in _DANGER.finditer(folded):
                before = folded[max(match.start() - _NEAR, 0) : match.start()]
                yield _meant(before, folded[match.end() : match.end() + _NEAR], asked)


@text_cache(4)
def danger(text: str) -> bool | None:
    """True if the text states a danger, False if it only mentions one, None if it names none."""
    return max(_mentions(text), default=None)


def allergens(text: str) -> set[str]:
    return {found.removesuffix("s") for found in _ALLERGEN.findall(" ".join(words(text)))}


def hints_at_danger(text: str) -> bool:
    """Too little to make a safety fact, but enough to believe a classifier that says it is one."""
    folded = " ".join(said := words(text))
    bare_allergen = len(said) <= 4 and _ALLERGEN.search(folded) and not _LIKING.search(folded)
    return bool(bare_allergen or _REACTION.search(folded))
