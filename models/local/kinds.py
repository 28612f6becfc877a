"""The labels that the network gives a sentence, and what each makes of a fact."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ebbing.memory import DANGER, INSTRUCTION, in_first_person, is_for_always
from ebbing.schemas import Tier


class Kind(NamedTuple):
    category: str
    tier: Tier
    importance: float


KINDS = {
    "allergy": Kind("allergy", "immutable", 1),
    "risk": Kind("risk", "immutable", 1),
    "rule": Kind(INSTRUCTION, "long", 0.9),
    "identity": Kind("identity", "immutable", 1),
    "kin": Kind("people", "immutable", 0.9),
    "chronic": Kind("health", "immutable", 0.9),
    "health": Kind("health", "long", 0.8),
    "home": Kind("home", "long", 0.8),
    "work": Kind("work", "long", 0.8),
    "people": Kind("people", "long", 0.7),
    "like": Kind("preference", "long", 0.6),
    "thing": Kind("other", "long", 0.5),
    "event": Kind("event", "long", 0.5),
    "plan": Kind("plan", "short", 0.5),
    "now": Kind("state", "session", 0.3),
}
UNSTORED = ("chat", "task", "quoted", "forget", "private")
Chances = Mapping[str, float]

# Taking a task or someone else's words for a fact does harm. Taking a pleasantry for one does little.
_MOST_NOT_OWN, _LEAST_STORED = 0.35, 0.07
_FEW_WORDS, _LEAST_STORED_OF_A_FEW = 3, 0.3
_NEEDS_EVIDENCE = ((["allergy", "risk"], 0.5), (["rule"], 0.6), (["identity", "kin", "chronic"], 0.45))
_NAMED_ALLERGY = 0.25
_BEYOND_DOUBT, _SHORT_TURN = 0.9, 3
_PASSING, _MAY_LAST = 0.5, 0.15
# An instruction stands in every context, so one that does not say "always" must be plain.
_BRIEF_ORDER, _SURE_ORDER = 20, 0.85
_EVENT = 0.4
_BACKGROUND, _RAMBLING = 0.7, 50


def stored(chances: Chances) -> float:
    return sum(chances[label] for label in KINDS)


def lessen(chances: dict[str, float], label: str) -> None:
    chances[label] /= 8
    total = sum(chances.values())
    chances.update({name: chance / total for name, chance in chances.items()})


def danger(chances: Chances) -> float:
    return chances["allergy"] + chances["risk"]


def _not_own(chances: Chances) -> float:
    return 1 - stored(chances) - chances["chat"]


def is_fact(chances: Chances, text: str) -> bool:
    least = _LEAST_STORED if len(text.split()) > _FEW_WORDS else _LEAST_STORED_OF_A_FEW
    # A request in the first person often reveals something: "Since I work nights, when should I run?"
    allowance = chances["task"] / 2 if in_first_person(text) else 0
    return stored(chances) >= least and _not_own(chances) - allowance < _MOST_NOT_OWN


class Setting(NamedTuple):
    """The turn that a sentence stands in."""

    sentences: int
    not_own: int
    """How many are tasks, or someone else's words."""

    @property
    def is_long_request(self) -> bool:
        return self.not_own > 0 and self.sentences > _SHORT_TURN

    @classmethod
    def of(cls, turn: Sequence[Chances]) -> "Setting":
        return cls(len(turn), sum(_not_own(chances) > 0.5 for chances in turn))


def stands_out(chances: Chances, setting: Setting, text: str) -> bool:
    """In a long request or paste, a fact must be beyond doubt, and an order is most likely for that job alone."""
    if chances["rule"] >= 0.5:
        sure = chances["rule"] >= _SURE_ORDER and len(text.split()) <= _BRIEF_ORDER
        return (sure and not setting.is_long_request) or is_for_always(text)
    mostly_own = setting.not_own < max(2, setting.sentences / 3)
    return mostly_own or stored(chances) >= _BEYOND_DOUBT or danger(chances) >= 0.5


def kind_of(chances: Chances, text: str) -> Kind:
    def likeliest(labels: Iterable[str]) -> Kind:
        # A first day at work is an event too, but what it says of the job matters longer.
        return KINDS[max(labels, key=lambda label: chances[label] * (_EVENT if label == "event" else 1))]

    if chances["allergy"] >= _NAMED_ALLERGY and DANGER.search(text):
        return KINDS["allergy"]
    for labels, least in _NEEDS_EVIDENCE:
        if sum(chances[label] for label in labels) >= least:
            return likeliest(labels)
    lasting = sum(chances[label] for label, kind in KINDS.items() if kind.tier == "immutable")
    if chances["plan"] + chances["now"] >= _PASSING and lasting + chances["home"] < _MAY_LAST:
        return KINDS["now" if chances["now"] >= chances["plan"] else "plan"]
    return likeliest(label for label, kind in KINDS.items() if kind.tier == "long" and label != "rule")


def importance(kind: Kind, chances: Chances, setting: Setting, text: str) -> float:
    """It is less for a doubtful fact, a rambling sentence, and the background to a long request."""
    weight = min(stored(chances) + 0.08, 1) ** 2 * (
        _BACKGROUND if setting.is_long_request or len(text.split()) > _RAMBLING else 1
    )
    share = sum(chances[label] for label in KINDS if KINDS[label].category == kind.category) / stored(chances)
    own = min(kind.importance, 0.4 + (kind.importance - 0.4) * min(share + 0.25, 1))
    return max(round((own if share else kind.importance) * weight, 2), 0.25)
