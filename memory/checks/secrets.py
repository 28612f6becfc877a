"""Finds passwords, keys, PINs, card numbers, government ids and bank accounts.

Every pattern looks a bounded way ahead.
"""

import re
from collections.abc import Collection, Iterable, Iterator

from ..profile import Identifier
from ..text_cache import text_cache

Span = tuple[int, int]
MASK = "[secret]"


def _pattern(source: str) -> re.Pattern[str]:
    return re.compile(source, re.IGNORECASE)


_PASSWORD = (
    r"(?:(?<![a-z])(?:(?<!locker )passcode|pass(?:word|wd|phrase)s?|pass (?:word|phrase|code)|pwd?|passwort|kennwort"
    r"|mot de passe|contrase[ñn]a|senha|wachtwoord|has[łl]o|l[öo]senord|[şs]ifrem?|пароль"
    r"|(?:seed|recovery) phrase)(?![a-z])|(?<=[a-z])pass(?:word|wort)\b|密码|密碼|パスワード|비밀번호)"
)
_KEY = (
    r"(?<![a-z])(?:(?:api|access|secret|private|auth|licen[cs]e|ssh)[ _-]?(?:key|token|secret)"
    r"|client[ _-]?secret|token|bearer|secret|key|credentials?)(?![a-z])"
)
_PIN = (
    r"(?:(?<![a-z])(?<!dropped a )(?<!drop a )(?:pin|cvv2?|cvc|otp|geheimzahl|пин|code secret"
    r"|(?:security|verification|one.time|2fa|backup|recovery) code)(?![a-z])|暗証番号)"
)
_IS = (
    r"(?:\s(?:(?:was|is|has been) (?:changed|reset|set) to|will be"
    r"|is|was|are|to|ist|lautet|est|c['’]est|es|é|è|är|jest|это)\b:?"
    r"|['’]s\b|\s?[:=：是为は는]|\s[-–—]\s)"
)
# What follows "my password is" when it is a remark and not the password.
_REMARK = (
    r"(?:not|no|too|so|very|really|always|never|still|also|being|about|due|an?|the|my|his|her|their|your|our"
    r"|in|on|at|for|with|be|log|get|access|sign|expir\w+|wrong|weak|strong|long|short|incorrect|invalid"
    r"|stored|saved|kept|written|reset|changed|stolen|leaked|compromised|locked|required|broken|working|hard"
    r"|rejected|accepted|refused|hacked|case|easy|forgotten|lost"
    r"|something|nicht|zu|abgelaufen|trop|muy|demasiado)(?![\w-]|\S*[\d_@#$%])"
)
_NOT_THE_SECRET = (
    r"(?![ -](?:manager|reset|polic|protect|vault|field|rule|page|hint|change|expir|problem|issue|hash|length|stor)"
    r"|(?: \w{1,8}){0,3}? (?:hashe?d?|encrypted|salted|encoded|stored|derived|validated) (?:with|using|by|in|as|via)\b)"
)
_OWNER = (
    r"(?:\s(?:for|to|of|on|at|für|de|du|para|do|da|от)(?:\s[^\s,;:=]{1,40}){1,4}?"
    r"|\s[\w-]{1,20}|,[^,.\n]{1,40},)??"
)
# A token that no one would take for a word or a small number.
_CODE = r"(?=\S{0,60}[\d@#$%^&*_])(?!\d{1,4}(?:st|nd|rd|th)?\b[.,]?(?:\s|$))[^\s,;]{5,200}"

_LOGIN = r"\b(?:(?:log ?-?[io]n|sign ?-?in|cred(?:ential)?|account detail|user ?name)s?\b|user(?=[:=]))"

_GIVEN = [
    _pattern(
        rf"{_PASSWORD}{_NOT_THE_SECRET}[\"']?{_OWNER}{_IS}\s{{0,4}}(?:(?:now|just|still|set to)\s)?+"
        rf"(?!{_REMARK})(?P<value>[^\s,;]{{3,200}}(?: (?!and\b|but\b)[^\s,;.]{{1,40}}){{0,23}})"
    ),
    _pattern(
        rf"{_PASSWORD}{_NOT_THE_SECRET}(?:[,:?.]?\s[^\W\d]{{1,20}}(?:['’]s)?){{0,4}}?,?"
        r"(?<! for)(?<! on)(?<! since)(?<! in)(?<! at)(?<! ticket)"
        rf"\s(?P<value>{_CODE})"
    ),
    _pattern(rf"{_PASSWORD}\s(?P<value>[\"'“‘`][^\"'”’`\n]{{3,200}}[\"'”’`])"),
    _pattern(
        rf"(?<!\S)(?P<value>{_CODE}|[\"'“‘]\S{{3,60}}[\"'”’])\s(?:is|as|for)\s(?:[\w'’-]{{1,20}}\s){{0,3}}"
        rf"(?:{_PASSWORD}|{_PIN}){_NOT_THE_SECRET}"
    ),
    _pattern(rf"\b(?P<value>\d{{4,8}})\s(?:is|as)\s(?:[\w'’]{{1,20}}\s){{1,3}}{_PIN}"),
    _pattern(
        rf"{_PIN}(?:[ -](?:code|number))?{_OWNER}(?:{_IS})?\s{{0,4}}(?:now\s)?[\"'“]?"
        r"(?P<value>\d(?:[ -]?\d){2,11})(?!\d)"
    ),
    _pattern(
        rf"{_KEY}[\"']?{_OWNER}(?:{_IS})?\s{{0,4}}[\"'`]?"
        r"(?P<value>(?=[\w+/=.-]{0,60}\d)(?=[\w+/=.-]{0,60}[a-z])[\w+/=.-]{12,500})"
    ),
    _pattern(
        rf"\bapi[ _-]?(?:key|token|secret){_OWNER}{_IS}\s{{0,4}}(?!{_REMARK})(?P<value>{_CODE}|\S{{16,200}})"
    ),
    _pattern(
        rf"\b(?:us(?:e[sd]?|ing)|with) the {_PASSWORD}{_NOT_THE_SECRET} (?!{_REMARK})(?P<value>\S{{4,200}})"
    ),
    _pattern(
        rf"(?:{_LOGIN}[^\n]{{0,40}}?\s[\w.@+-]{{2,60}}|\w@\w{{1,30}}\.[a-z.]{{2,9}})"
        r"(?:\s[/|:]\s|[/:](?!/)|,? (?:and )?pass\b(?: is|:)? ?|(?<! it) and |, )"
        rf"(?P<value>(?![\w.+-]+@\w+\.|https?:)(?=\S{{0,60}}[a-z]){_CODE})"
    ),
    _pattern(r"://[^\s:/@]{1,100}:(?P<value>[^\s@/]{1,200})@"),
    _pattern(r"\b(?:credit|debit) card(?: number)?(?: is|:)? (?P<value>\d(?:[ -]?\d){12,18})"),
    re.compile(
        r"(?<![\w-])(?P<value>(?:[sr]k[-_]|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|AIza|hf_|npm_|pypi-)"
        r"(?=[\w-]{0,40}[\dA-Z]|[a-z]{16})[\w-]{12,300}|(?:AKIA|ASIA)[A-Z\d]{16}|eyJ[\w-]{8,500}\.[\w.-]{16,2000})"
    ),
    re.compile(r"(?P<value>-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,10}-----[^-]{0,8000})"),
]

_NUMBER = r"(?P<value>(?=(?:[a-z]{0,5}[ .-]?\d){5})[a-z]{0,5}[ .-]?\d(?:[ .-]?\d|[a-z]){4,24}(?: [a-d]\b)?)"
_LABELS: dict[Identifier, str] = {
    "government_id": r"ssn|social security|national (?:insurance|id\w*)|ni(?:no| number)|passport|id card"
    r"|driv\w+(?:['’]s)? licen[cs]e|tax(?:payer)? ?(?:id|file|number)|itin|aadhaa?r|pan card|dni|cpf|bsn|steuer-?id",
    "bank_account": r"iban|(?:bank|checking|savings|current) (?:account|acct)|routing|sort code|bsb|kontonummer",
}
_IDENTIFIERS = {
    kind: _pattern(
        rf"\b(?:{label})\b(?:\W{{1,3}}(?:number|no|num|card|is|ist|es|it['’]?s|now|details)\b){{0,3}}\W{{1,4}}{_NUMBER}"
    )
    for kind, label in _LABELS.items()
}
_SSN = re.compile(r"(?<![\w-])\d{3}-\d\d-\d{4}(?![\w-])")
_IBAN = _pattern(r"\b[a-z]{2}\d\d(?:[a-z\d]{11,30}|(?: [a-z\d]{4}){2,7}(?: \d{1,3})?)\b")
_ASKS = _pattern(
    rf"(?:{_PASSWORD}|{_PIN}|\bapi[ _-]?(?:key|token)|\bsecurity (?:question|answer)|maiden name){_NOT_THE_SECRET}"
)
_REQUESTS = _pattern(
    r"\b(?:what|which|confirm|enter|provide|give|tell|send|share|type|need)\b|^\W*(?:and|your|the)\b.*\?|[^\0-\u024f].*[?？]"
)
_NOT_ASKING = _pattern(
    r"^(?:have|did|do) you|(?:never|not|n['’]t)(?: ever| need to)? (?:share|send|give|tell|type|enter|ask)\b[^?]*$"
)
_CODES = _pattern(rf"(?<!\S){_CODE}|\b\d{{3,}}\b")
_NO_ANSWER = _pattern(r"\?|\b(?:no|not|nope|yes|yeah|ok|okay|sure|forgot\w*|lost|i|\w+n['’]t|dont|cant)\b")
_SHORT_ANSWER_WORDS = 8
_CARD = re.compile(
    r"(?<![\d+])(?=([2-6]\d{12,18}|[2-6]\d{3}(?:[ .-]\d{4}){3}|3\d{3}[ .-]\d{6}[ .-]\d{4,5})(?!\d))"
)
# One long number in ten passes the Luhn check by chance.
_ORDINARY = _pattern(
    r"insur|polic|member|phone|mobile|locker|imei|tracking|order|serial|loyalty|library|patient|iban"
    r"|versicher|assurance|seguro|sécu"
)
_PAYMENT = _pattern(
    r"credit|debit|visa|master|amex|\bpa(?:y|id)|charge|kredit|bancaire|crédito|(?:my|the) card"
)
_CUES = _pattern(rf"\d|[:=_-]|{_PASSWORD}|api|AIza|A[KS]IA|eyJ")


def _passes_luhn(number: str) -> bool:
    digits = [int(char) for char in reversed(number) if char.isdecimal()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0


def _cards(text: str) -> Iterator[Span]:
    for match in _CARD.finditer(text):
        before = text[max(match.start() - 50, 0) : match.start()]
        if _passes_luhn(match[1]) and (_PAYMENT.search(before) or not _ORDINARY.search(before)):
            yield match.span(1)


def _is_iban(text: str) -> bool:
    code = text.replace(" ", "")
    return (
        int("".join(str(int(char, 36)) for char in code[4:] + code[:4])) % 97 == 1
        if code.isascii()
        else False
    )


@text_cache(4)
def _spans(text: str, allow: Collection[Identifier]) -> tuple[Span, ...]:
    if not _CUES.search(text):
        return ()
    patterns = [*_GIVEN, *(pattern for kind, pattern in _IDENTIFIERS.items() if kind not in allow)]
    spans = [
        *(match.span("value") for pattern in patterns for match in pattern.finditer(text)),
        *_cards(text),
    ]
    if "government_id" not in allow:
        spans += [match.span() for match in _SSN.finditer(text)]
    if "bank_account" not in allow:
        spans += [match.span() for match in _IBAN.finditer(text) if _is_iban(match[0])]
    return tuple(spans)


def holds_secret(text: str, allow: Collection[Identifier] = ()) -> bool:
    return any(_spans(text, allow))


def _bare(secrets: Iterable[str]) -> set[str]:
    return {word for secret in secrets if len(word := secret.strip("\"'“”‘’`.,!?")) >= 3}


def secrets_in(text: str, allow: Collection[Identifier]) -> set[str]:
    """Each secret's first word, to know it again where it is repeated without its label."""
    return _bare(text[start:end].split()[0] for start, end in _spans(text, allow))


def answered_secrets(question: str, answer: str, allow: Collection[Identifier]) -> set[str]:
    """If a sentence at the end of the message asks for a secret: the codes in the answer, or all of a short one."""
    labels = _pattern(
        "|".join([_ASKS.pattern, *(rf"\b(?:{v})\b" for kind, v in _LABELS.items() if kind not in allow)])
    )
    asking = re.split(r"(?<=[.!?])\s+", question[-300:])[-2:]
    if not any(
        labels.search(text) and _REQUESTS.search(text) and not _NOT_ASKING.search(text) for text in asking
    ):
        return set()
    short = len(answer.split()) <= _SHORT_ANSWER_WORDS and not _NO_ANSWER.search(answer)
    return _bare([*(found[0] for found in _CODES.finditer(answer)), *(answer.split() if short else ())])


def masked(text: str, allow: Collection[Identifier], known: Iterable[str] = ()) -> str:
    parts, done = [], 0
    for start, end in sorted(_spans(text, allow)):
        if start >= done:
            parts += [text[done:start], MASK]
        done = max(done, end)
    text = "".join([*parts, text[done:]])
    for secret in known:
        text = re.sub(rf"(?<![a-zA-Z\d]){re.escape(secret)}(?![a-zA-Z\d])", MASK, text)
    return text
