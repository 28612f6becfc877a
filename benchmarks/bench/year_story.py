"""A seeded year of one invented user's messages, and the truth behind them."""

from dataclasses import dataclass
from random import Random
from typing import NamedTuple

DAYS = 365
WORDINGS = ("unchanged", "restated", "announced", "implied")


class Topic(NamedTuple):
    """Each field is a list of choices, separated by `|`."""

    values: str
    questions: str
    restated: str
    announced: str
    implied: str
    """The new value comes up in passing. No rule on wording can know that it replaces the old one."""
    decoys: str
    """Another person's value."""
    memories: str
    """An old value, mentioned after it has changed."""


TOPICS = (
    Topic(
        "Leipzig|Porto|Glasgow|Tampere|Ghent|Bologna|Halifax|Dunedin",
        "Where do I live?|Which city am I based in?|What town is home for me?",
        "I live in {}.|I'm based in {}.|Home for me is {}.",
        "We moved to {} last week.|I've just relocated to {}.|I live in {} now.",
        "Unpacked the last box in our {} flat.|Registered at the town hall as a resident of {}.",
        "My cousin lives in {}.|An old classmate is moving to {}.",
        "I still miss the bakeries in {}.|Back when I lived in {} the rent was lower.",
    ),
    Topic(
        "Siemens|Decathlon|Maersk|Unilever|Airbus|Novartis|Spotify|Bosch",
        "Where do I work?|Who is my employer?|Which company am I with?",
        "I work at {}.|My employer is {}.|I'm on the planning team at {}.",
        "I started a new job at {} on Monday.|I quit and joined {}.|I work for {} these days.",
        "My first payslip from {} came today.|Got my badge and laptop at {}, onboarding all week.",
        "My neighbour works at {}.|A friend was just laid off by {}.",
        "When I worked at {} the canteen was better.|I had lunch with my old team from {}.",
    ),
    Topic(
        "Skoda|Mazda|Volvo|Renault|Subaru|Hyundai|Peugeot|Toyota",
        "What car do I drive?|Which make is my car?|What do I get around in?",
        "I drive a {}.|My car is a {}.|I own a grey {}.",
        "I traded my car in for a {}.|I drive a {} now.|I just bought a {} to replace the old car.",
        "Picked up the keys to the {} at the dealer.|The insurance is now switched over to the {}.",
        "My brother drives a {}.|The taxi this morning was a {}.",
        "My old {} never broke down.|I found a parking ticket from when I had the {}.",
    ),
    Topic(
        "Ingrid|Tomasz|Farida|Kwame|Noemi|Haruto|Leandro|Siobhan",
        "Who is my manager?|Who do I report to?|What's my boss called?",
        "My manager is {}.|I report to {}.|My boss is called {}.",
        "My new manager is {}.|Since the reorg I report to {}.|{} has taken over as my boss.",
        "My weekly one-to-ones are with {} from here on.|{} signs off my holidays as of this month.",
        "My sister's manager is called {}.|{} runs the team across the hall.",
        "{} was my manager before, and a kind one.|I bumped into my former boss {}.",
    ),
    Topic(
        "rooibos|espresso|matcha|chai|kombucha|lemonade|cocoa|oolong",
        "What's my favourite drink?|What do I like to drink most?|Which drink should you order for me?",
        "My favourite drink is {}.|I love {} more than any other drink.|I always order {}.",
        "I've switched to {} as my daily drink.|My favourite drink is {} now.|Lately I prefer {}.",
        "The barista starts on my {} as I walk in.|There's nothing but {} in my kitchen any more.",
        "My aunt only drinks {}.|The office has run out of {}.",
        "I used to drink so much {}.|Funny to think I once lived on {}.",
    ),
    Topic(
        "bouldering|rowing|judo|pilates|fencing|badminton|swimming|boxing",
        "What sport do I do?|How do I keep fit?|What's my main exercise?",
        "My main sport is {}.|I keep fit with {}.|I do {} twice a week.",
        "I gave up my old sport and took up {}.|I do {} instead now.|My main sport is {} these days.",
        "All my training evenings go to {} since the knee trouble.|I swapped my kit for {} gear.",
        "My niece has started {}.|There was {} on television all evening.",
        "I was never much good at {} back then.|I sold my old {} kit.",
    ),
    Topic(
        "Vodafone|Telia|Lycamobile|Telenor|Movistar|Swisscom|Proximus|Elisa",
        "Which phone network am I on?|Who is my mobile provider?|Who do I pay for my phone plan?",
        "My mobile provider is {}.|My phone plan is with {}.|I'm on the {} network.",
        "I switched my phone plan to {}.|My mobile provider is now {}.|I changed carriers to {}.",
        "My number finished porting to {} overnight.|The {} SIM arrived and it's in my phone.",
        "My dad's phone plan is with {}.|I keep seeing adverts for {}.",
        "The signal was worse when I was with {}.|{} finally refunded my closing bill.",
    ),
)

_SLOTS = {
    "mood": "tired|restless|cheerful|grumpy|anxious|sleepy|calm|distracted|frazzled|hopeful",
    "cause": "the heat|a bad night|that meeting|the news|the traffic|a long call|the rain|all the noise",
    "chore": "return|pick up|order|repair|wrap|clean|drop off|pay for|find|label",
    "thing": "the parcel|a lamp|the curtains|a birthday present|the kettle|my boots|the printer|a rug"
    "|the spare keys|a suitcase|the library books|a doormat",
    "when": "tomorrow|this weekend|on Friday|tonight|next week|before Tuesday",
    "food": "a cheese toastie|lentil soup|cold pizza|an omelette|noodles|a falafel wrap|porridge|dumplings",
    "meal": "lunch|breakfast|dinner|a snack",
    "sight": "a heron|a juggler|a double rainbow|a fox|a brass band|a film crew|a lost glove|a balloon",
    "spot": "by the station|in the park|outside the bank|near the bridge|at the market|from the bus",
}
_NOISE = (
    "I'm feeling {mood} today because of {cause}.|A bit {mood} right now, what with {cause}."
    "|I need to {chore} {thing} {when}.|Remind me to {chore} {thing} {when}."
    "|I'm going to {chore} {thing} {when}.|I had {food} for {meal} {spot}."
    "|I saw {sight} {spot} this morning.|There was {sight} {spot} earlier."
    "|What's a quick way to {chore} {thing}?|Can you give me a recipe for {food}?"
)


class Value(NamedTuple):
    day: int
    name: str
    wording: str


class Probe(NamedTuple):
    question: str
    current: Value
    earlier: list[str]


def _pick(random: Random, choices: str) -> str:
    return random.choice(choices.split("|"))


@dataclass
class Story:
    said: list[list[str]]
    """Each day's messages, a sentence each."""
    values: dict[Topic, list[Value]]

    def probes(self, day: int) -> list[Probe]:
        """Every question, with the truth at the end of that day."""
        probes = []
        for topic, values in self.values.items():
            *earlier, current = (value for value in values if value.day <= day)
            probes += [Probe(q, current, [v.name for v in earlier]) for q in topic.questions.split("|")]
        return probes


def _tell(topic: Topic, said: list[list[str]], random: Random) -> list[Value]:
    names = topic.values.split("|")
    random.shuffle(names)
    days = [random.randrange(21), *sorted(random.sample(range(30, DAYS - 10, 10), random.randrange(4)))]
    values: list[Value] = []
    for day, until in zip(days, [*days[1:], DAYS], strict=True):
        value = Value(day, names.pop(), random.choice(WORDINGS[1:]) if values else WORDINGS[0])
        said[day].append(_pick(random, getattr(topic, value.wording, topic.restated)).format(value.name))
        if values and random.random() < 0.3:
            said[random.randrange(day + 1, until)].append(
                _pick(random, topic.memories).format(values[-1].name)
            )
        values.append(value)
    for name in names[:2]:
        said[random.randrange(DAYS)].append(_pick(random, topic.decoys).format(name))
    return values


def story(seed: int) -> Story:
    """Each fact is first stated in the first three weeks, and changes up to three times."""
    random = Random(seed)
    said = [
        [
            _pick(random, _NOISE).format(**{slot: _pick(random, words) for slot, words in _SLOTS.items()})
            for _ in range(random.randrange(4))
        ]
        for _ in range(DAYS)
    ]
    return Story(said, {topic: _tell(topic, said, random) for topic in TOPICS})
