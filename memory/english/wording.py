"""One spelling for the many ways to write an English sentence, so that rules can compare words."""

import re
import unicodedata

import Stemmer


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


def _phrases(table: str) -> dict[str, str]:
    rows = (line.split(":") for line in table.strip().splitlines())
    return {phrase.strip(): canon.strip() for canon, phrases in rows for phrase in phrases.split(",")}


_SMALL = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NUMBERS = {word: n for n, word in enumerate(f"{_SMALL} sixteen seventeen eighteen nineteen".split())}
_NUMBERS |= {word: 10 * n for n, word in enumerate(_TENS.split(), 2)}

# `now` marks a change, `quit` an ending and `also` an addition. Nothing before the colon means a filler.
_PHRASES = _phrases("""
    : btw, by the way, fyi, honestly, basically, anyway, anyways, oh, um, uh, lol, haha, yeah, yep, yes, ok
    : okay, hey, hi, tbh, really, totally, definitely, absolutely, still, just, finally, officially, please
    : you know, just so you know, for the record, as i said, like i said, as i mentioned, as you know, though
    : guess what, remember that, note that, turns out, it turns out, turns out that, it turns out that, again
    : in fact, to be honest, at all, very much, a lot, actually, currently, at the moment, did i mention
    : big news, good news, great news, quick note, a reminder, reminder, do not forget, dont forget, remember
    : do not forget that, as i mentioned earlier, as i said before, as i told you, heads up, ugh, sorry, i mean
    now: quick update, life update, small update
    now: these days, nowadays, recently, right now, as of now, from now on, instead, update, correction
    now: anymore, any more, any longer
    not now: no longer
    quit: gave up, given up, gave up on, stopped, quitted, quits, cut out, outgrew, outgrown, grew out of
    quit: used to, came off, went off, gone off, resigned from
    also: as well, additionally
    i be: im
    i have: ive
    be: am, is, are
    have: has, have got, has got, own, owns
    do: does
    do not: dont, doesnt
    did not: didnt
    be not: isnt, arent
    can not: cant, cannot
    like: likes, love, loves, enjoy, enjoys, adore, adores, fond of, keen on, a fan of, a big fan of
    like: a huge fan of, am into, is into, are into
    not like: hate, hates, dislike, dislikes, detest, detests, can not stand, cant stand, cannot stand
    not like: not into
    prefer: prefers, would rather, would prefer
    user: the user
    favorite: favourite, fav, fave
    color: colour
    kids: children
    kid: child
    mother: mum, mom
    father: dad
    named: called
    bike: bicycle
    apartment: flat
    film: movie
    films: movies
    phone number: telephone number
    email: email address, e mail
    daily: every day, each day, a day, per day, everyday, once a day, once daily
    weekly: every week, each week, a week, per week
    every: each
    2 times: twice
    mg: milligrams
    work at: work for, works for, works at, working at, working for, employed by, employed at, employed with
    live in: lives in, living in, reside in, resides in, based in
    stopped at: stopped at, stopped by
    stopped for: stopped for
    stopped to: stopped to
    be used to: am used to, is used to, are used to
    got used to: got used to, getting used to
    be from: come from, comes from
    instead of: instead of
    not only: not just
    my own: my own
""")
_PHRASE = re.compile(rf"(?<!\S)(?:{'|'.join(sorted(_PHRASES, key=len, reverse=True))})(?!\S)")
_SPELLINGS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"\bcan't", "can not"),
        (r"\bwon't", "will not"),
        (r"n't\b", " not"),
        (r"'m\b", " am"),
        (r"'re\b", " are"),
        (r"'ve\b", " have"),
        (r"'ll\b", " will"),
        (r"'d\b", " would"),
        (r"\b(he|she|it|that|there|what|who|here)'s\b", r"\1 is"),
        (r"'s\b", " 's"),
    ]
]
_DIGIT_SPELLINGS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"(?<=\d),(?=\d{3}\b)", ""),
        (r"(?<![\d.])(\d{1,4})k\b", r"\g<1>000"),
        (r"(?<=\d{3})\)?[ .-](?=\d{3})", ""),
        (r"(?<=\d)(?:st|nd|rd|th)\b", ""),
        (r"(?<=\d)(?=(?:mg|mcg|ml|kg|lbs?|km|[ap]m)\b)", " "),
    ]
]
_DIGIT = re.compile(r"\d")
# Signs stay, since they can be all that differs: C++ and C#, O+ and O-, $5 and €5.
_LETTERS = r"""[^\s.,;:!?()\[\]"“”…。、—–*~/\-\U0001f300-\U0001faff\u2600-\u27bf\ufe0f]++"""
_TOKEN = re.compile(
    rf"(?:(?<!\S)-(?=\d))?{_LETTERS}(?:(?:\.|(?<=\d)[:/]){_LETTERS})*+(?:-(?!\w))?|[,;:?—–!]|(?<= )-(?= )"
    r"|(?<!\bst)(?<!\bdr)(?<!\bmr)(?<!\bmrs)\."
)
_PAUSES = word_set("; : — – - . !")
_stemmer = Stemmer.Stemmer("english", 0)


def _with_digits(tokens: list[str]) -> list[str]:
    spelled: list[str] = []
    for before, token in zip(["", *tokens], tokens, strict=False):
        number = _NUMBERS.get(token)
        if number and number < 10 and _NUMBERS.get(before, 0) >= 20:
            spelled[-1] = str(_NUMBERS[before] + number)
        else:
            spelled.append(token if number is None else str(number))
    return spelled


def plain(text: str) -> list[str]:
    """Lower-case words without fillers, and a comma for every pause."""
    text = unicodedata.normalize("NFKC", text.replace("’", "'").replace("´", "'")).casefold()
    for pattern, replacement in _SPELLINGS * ("'" in text) + _DIGIT_SPELLINGS * bool(_DIGIT.search(text)):
        text = pattern.sub(replacement, text)
    tokens = _with_digits(["," if token in _PAUSES else token for token in _TOKEN.findall(text)])
    text = " ".join(tokens).replace(", remember ?", "").replace(", right ?", " ?")
    return _PHRASE.sub(lambda found: _PHRASES[found[0]], text).split()


def stem(word: str) -> str:
    """A past tense keeps its ending: having lived somewhere is not living there."""
    return word if word.endswith("ed") else str(_stemmer.stemWord(word))
