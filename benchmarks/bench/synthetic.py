"""Seeded facts and questions in everyday words. Within one call, no two are the same."""

import random
import re
from collections.abc import Sequence

_LISTS = {
    "name": "Ada, Bram, Chiara, Dev, Elif, Femi, Greta, Hugo, Imani, Jonas, Keiko, Luis, Maren, Nikhil, Olga, "
    "Pablo, Quinn, Rosa, Sami, Tomas, Uma, Viktor, Wen, Ximena, Yusuf, Zofia, Anders, Bianca, Cyrus, Dalia",
    "person": "cousin, neighbour, colleague, friend, aunt, uncle, nephew, niece, mentor, classmate, teammate",
    "city": "Lisbon, Oslo, Nairobi, Kyoto, Denver, Krakow, Lima, Hanoi, Glasgow, Perth, Turin, Quebec, Accra, "
    "Seville, Tallinn, Busan, Austin, Ghent, Jaipur, Bogota, Zagreb, Auckland, Marseille, Cairo",
    "hobby": "pottery, chess, rowing, birdwatching, salsa, archery, calligraphy, bouldering, beekeeping, "
    "fencing, knitting, astronomy, woodworking, surfing, origami, judo, gardening, photography, skating",
    "dish": "ramen, paella, falafel, dumplings, risotto, goulash, ceviche, pancakes, biryani, lasagne, tacos, "
    "lentil soup, apple pie, sourdough, moussaka, fried rice, gnocchi, fish stew, banana bread",
    "thing": "telescope, bicycle, typewriter, tent, violin, camera, kayak, armchair, record player, teapot, "
    "sewing machine, backpack, lamp, drill, rug, guitar, watch, bookcase, sleeping bag, projector",
    "quality": "green, battered, second-hand, tiny, heavy, yellow, handmade, vintage, folding, silver, cheap",
    "place": "library, market, museum, harbour, bakery, cinema, gym, cathedral, bookshop, station, theatre, zoo",
    "topic": "volcanoes, jazz, Roman roads, whales, economics, cryptography, glaciers, opera, bridges, fungi, "
    "sleep, railways, mythology, vaccines, deserts, architecture, poetry, robotics, maps, coral reefs",
    "medium": "book, podcast, documentary, lecture, magazine, course, exhibition, newsletter",
    "job": "nurse, pilot, translator, plumber, teacher, chemist, baker, lawyer, vet, designer, surveyor, chef",
    "animal": "cat, beagle, parrot, tortoise, rabbit, pony, hamster, greyhound, gecko, goat",
    "task": "budget, website, audit, migration, brochure, roadmap, survey, prototype, contract, training plan",
    "feeling": "love, enjoy, avoid, miss, recommend, dislike",
}
_WORDS = {slot: words.split(", ") for slot, words in _LISTS.items()}
_FACTS = (
    "My {person} {name} works as a {job} in {city}.",
    "I bought a {quality} {thing} near the {place} in {city}.",
    "I learned to cook {dish} from {name}, a {job} from {city}.",
    "I practise {hobby} with my {person} {name} behind the {place}.",
    "My {person} {name} has a {animal} that sleeps on the {thing}.",
    "I {feeling} the {medium} about {topic} that {name} told me about.",
    "I keep the {quality} {thing} from {name} next to my {hobby} gear.",
    "I worked on the {task} for the {place} in {city} with {name}.",
    "I {feeling} the {dish} they serve opposite the {place} in {city}.",
    "I met {name} through {hobby}, and we always talk about {topic}.",
    "My {person} in {city} gave up {hobby} to study {topic}.",
    "I traded my {thing} for a {medium} on {topic} with a {job}.",
    "I once made {dish} for a whole {hobby} club in {city}.",
    "I owe my {person} {name} some {dish} for fixing my {thing}.",
)
_QUERIES = (
    "What does {name} from {city} do for a living, and is it to do with {topic}?",
    "Where did I get the {quality} {thing}, was it {city}?",
    "Who showed me how to make {dish}, {name} or my {person}?",
    "Does my {person} {name} still do {hobby}?",
    "Can you suggest a {medium} on {topic} for {name}?",
    "What should I bring {name} when I visit the {place} in {city}?",
    "Remind me who helped with the {task} in {city}, was it a {job}?",
    "Would my {person} like {dish} after {hobby}?",
)


def facts(count: int, seed: int = 0) -> list[str]:
    """First-person statements of one sentence, which ends in a full stop."""
    return _sentences(_FACTS, count, seed)


def queries(count: int, seed: int = 0) -> list[str]:
    """Questions on the subjects of `facts`."""
    return _sentences(_QUERIES, count, seed)


def _sentences(forms: Sequence[str], count: int, seed: int) -> list[str]:
    chance = random.Random(seed)
    found: dict[str, None] = {}
    while len(found) < count:
        found[re.sub(r"{(\w+)}", lambda slot: chance.choice(_WORDS[slot[1]]), chance.choice(forms))] = None
    return list(found)
