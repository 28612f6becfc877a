"""python -m training [map] [sentences] [pairs] [--hold-out]"""

import argparse
import random
from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ebbing.models import MiniLM
from ebbing.models.embedders.multilingual import MAP, Bert, likeness, load_map
from ebbing.models.local import networks
from ebbing.models.local.features import dense_pair, dense_sentences, pair_features, sentence_grams
from ebbing.models.local.kinds import KINDS
from ebbing.models.local.sentences import Sentence, sentences, split

from .examples import (
    LABELS,
    Example,
    about,
    example,
    held_out,
    lines,
    parts_of,
    recombined,
    revalued,
    reworded,
    sloppy,
    unrelated_orders,
)
from .fitting import GRAM_SIZE, Group, fit, save, vocabulary_of
from .vectors import cached

RELATIONS = ["same", "update", "unclear", "distinct"]
_MEMBERS, _EPOCHS = 4, 8
_GRAMS_A_ROW = 128
_LANDMARKS = 2_500
_CHATTER = ("chat", "event", "like", "people", "thing", "now")
_NAMES = ["User", "User", "Maria", "Tom", "Priya", "", "", "", "", ""]
_minilm, _bert = MiniLM(for_queries=False), cache(lambda: Bert(None))


def english(texts: Sequence[str]) -> np.ndarray:
    return cached("minilm", texts, lambda text: _minilm.english_now([text])[0])


def multilingual(texts: Sequence[str]) -> np.ndarray:
    return cached("multilingual", texts, _bert().vector)


def translations() -> list[list[str]]:
    return [line.split("|") for line in lines("translations")]


def train_map(folder: Path | None) -> None:
    """Kernel ridge regression from each translation, and from English itself, to MiniLM's vector of the English."""
    pairs = [(text, meaning) for _, _, text, meaning in translations()]
    said = [
        s for line in lines("turns") for _, text in parts_of(line) for s in sentences(text) if len(s) < 120
    ]
    pairs += [(text, text) for text in random.Random(0).sample(said, 6_000)]
    test = np.array([bool(folder) and held_out(text) and text != meaning for text, meaning in pairs])
    source, target = multilingual([text for text, _ in pairs]), english([meaning for _, meaning in pairs])
    known = source[~test]
    landmarks = np.array(random.Random(0).sample(list(known), _LANDMARKS), np.float16).astype(np.float32)
    inputs = likeness(known, landmarks).astype(np.float64)
    penalty = np.eye(inputs.shape[1])
    penalty[:_LANDMARKS, :_LANDMARKS] = likeness(landmarks, landmarks)[:, :_LANDMARKS] + 0.01 * np.eye(
        _LANDMARKS
    )
    weights = np.linalg.solve(inputs.T @ inputs + 0.08 * penalty, inputs.T @ target[~test])
    if not folder:
        np.savez_compressed(
            MAP,
            landmarks=landmarks.astype(np.float16),
            weights=weights.astype(np.float16),
            mean=target[: len(translations())].mean(0),
        )
        return
    nearest = (likeness(source[test], landmarks) @ weights @ target[test].T).argmax(1)
    print(
        f"map: {np.mean(nearest == np.arange(test.sum())):.1%} of {test.sum()} texts lie nearest their English"
    )


def _grams(item: Example) -> list[list[str]]:
    return [sentence_grams(sentence.text) if item.english else [] for sentence in item.sentences]


def _foreign(rows: Sequence[list[str]], rng: random.Random) -> list[Example]:
    alone = [Example([Sentence(text)], [label], False) for label, _, text, _ in rows]
    joined = [rng.sample(alone, rng.randint(2, 3)) for _ in range(len(alone) // 3)]
    return alone + [
        Example([e.sentences[0] for e in some], [e.labels[0] for e in some], False) for some in joined
    ]


def _dense(examples: Sequence[Example]) -> list[np.ndarray]:
    texts = [
        [s.text for e in examples if e.english == wanted for s in e.sentences] for wanted in (False, True)
    ]
    vectors = [iter(load_map()(multilingual(texts[0]))), iter(english(texts[1]))]
    return [
        dense_sentences(
            e.sentences,
            np.array([next(vectors[e.english]) for _ in e.sentences]),
            [e.english] * len(e.labels),
        )
        for e in examples
    ]


def _padded(rows: Sequence[np.ndarray], length: int, value: int = 0) -> np.ndarray:
    padded = np.full((len(rows), length, *rows[0].shape[1:]), value, rows[0].dtype)
    for target, row in zip(padded, rows, strict=True):
        target[: len(row)] = row
    return padded


def train_sentences(folder: Path | None) -> None:
    rng = random.Random(0)
    turns = [parts_of(line) for line in lines("turns") if not (folder and held_out(line))]
    written = [example(turn) for turn in turns]
    vocabulary = vocabulary_of((grams for item in written for grams in _grams(item)), 4)
    examples = [e for e in (*written, *map(example, recombined(turns, rng))) if e.sentences]
    examples += _foreign([row for row in translations() if not (folder and held_out(row[2]))], rng)
    examples += [
        Example(split(row[3])[:1], row[:1]) for row in translations() if not (folder and held_out(row[2]))
    ]
    rows, groups = list(zip(examples, _dense(examples), strict=True)), []
    for least, most in ((1, 1), (2, 3), (4, 7), (8, 16)):
        some = [(item, dense) for item, dense in rows if least <= len(item.labels) <= most]
        grams = [
            networks.gram_rows(_grams(item), vocabulary, _GRAMS_A_ROW if most < 4 else 80) for item, _ in some
        ]
        labels = [np.array([LABELS.index(label) for label in item.labels]) for item, _ in some]
        groups.append(
            Group(
                _padded(grams, most), _padded([dense for _, dense in some], most), _padded(labels, most, -1)
            )
        )
    shapes = {
        "grams": (len(vocabulary) + 1, GRAM_SIZE),
        "first": (GRAM_SIZE + rows[0][1].shape[1], 192),
        "signs": (192, 32),
        "second": (192 + 3 * 32, 96),
        "out": (192 + 96, len(LABELS)),
    }
    path = (folder or networks.FOLDER) / "sentences.npz"
    save(
        path,
        [fit(networks.sentence_logits, shapes, groups, _EPOCHS, seed) for seed in range(_MEMBERS)],
        vocabulary,
        LABELS,
    )
    if folder:
        _score_sentences(networks.Network(path, networks.sentence_logits))


def _score_sentences(network: networks.Network) -> None:
    examples = [e for line in lines("turns") if held_out(line) and (e := example(parts_of(line))).sentences]
    examples += [Example([Sentence(row[2])], row[:1], False) for row in translations() if held_out(row[2])]
    counts: Counter[tuple[str, str]] = Counter()
    for item, dense in zip(examples, _dense(examples), strict=True):
        for label, chances in zip(item.labels, network.chances(_grams(item), dense), strict=True):
            for name in (label, "all") if item.english else ("other languages",):
                counts[name, "of"] += 1
                counts[name, "loss"] -= np.log(chances[label])
                counts[name, "right"] += max(chances, key=chances.__getitem__) == label
                counts[name, "kept rightly"] += (sum(chances[kind] for kind in KINDS) >= 0.5) == (
                    label in KINDS
                )
    for name in [*LABELS, "all", "other languages"]:
        of = counts[name, "of"] or 1
        print(
            f"{name:16} {of:5}: labelled rightly {counts[name, 'right'] / of:.0%}, "
            f"kept or dropped rightly {counts[name, 'kept rightly'] / of:.1%}, loss {counts[name, 'loss'] / of:.3f}"
        )


def _pair_inputs(pairs: Sequence[Sequence[str]]) -> tuple[list[list[str]], np.ndarray]:
    vectors = zip(english([pair[1] for pair in pairs]), english([pair[2] for pair in pairs]), strict=True)
    features = [pair_features(older, newer) for _, older, newer in pairs]
    return [grams for grams, _ in features], np.array(
        [dense_pair(*both, sizes) for both, (_, sizes) in zip(vectors, features, strict=True)]
    )


def train_pairs(folder: Path | None) -> None:
    rng, everything = random.Random(0), [line.split("|") for line in lines("pairs")]
    written = [pair for pair in everything if not (folder and held_out(pair[1]))]
    pairs = written + [
        [label, sloppy(older), sloppy(newer)] for label, older, newer in written if older[0].isupper()
    ]
    pairs += [
        [label, *about(name, older, newer)] for label, older, newer in written if (name := rng.choice(_NAMES))
    ]
    pairs += [*revalued(written, rng), *reworded(written, rng)]
    orders = [
        parts[0][1] for parts in map(parts_of, lines("turns")) if [label for label, _ in parts] == ["rule"]
    ]
    pairs += unrelated_orders(orders, english(orders) @ english(orders).T, rng)
    # Real neighbours are mostly chatter and unrelated news, which the written pairs seldom are.
    chatty = (parts for line in lines("turns") if len(parts := parts_of(line)) > 1 and parts[0][0] != "asked")
    said = [s for parts in chatty for label, text in parts if label in _CHATTER for s in sentences(text)]
    vectors = english(said := list(dict.fromkeys(said)))
    for row in rng.choices(range(len(said)), k=len(written)):
        pairs.append(["distinct", said[np.argsort(-(vectors @ vectors[row]))[rng.randint(1, 8)]], said[row]])
    grams, dense = _pair_inputs(pairs)
    vocabulary = vocabulary_of(grams, 10)
    group = Group(
        networks.gram_rows(grams, vocabulary, _GRAMS_A_ROW * 3 // 2),
        dense,
        np.array([RELATIONS.index(p[0]) for p in pairs]),
    )
    shapes = {
        "grams": (len(vocabulary) + 1, GRAM_SIZE),
        "first": (GRAM_SIZE + dense.shape[1], 96),
        "second": (96, 48),
        "out": (96 + 48, len(RELATIONS)),
    }
    path = (folder or networks.FOLDER) / "pairs.npz"
    save(
        path,
        [fit(networks.pair_logits, shapes, [group], _EPOCHS, seed) for seed in range(_MEMBERS)],
        vocabulary,
        RELATIONS,
    )
    if folder:
        test = [pair for pair in everything if held_out(pair[1])]
        chances = networks.Network(path, networks.pair_logits).chances(*_pair_inputs(test))
        for least in (0.5, 0.7, 0.8, 0.9):
            for verdict in ("update", "same"):
                given = Counter(
                    pair[0] for pair, own in zip(test, chances, strict=True) if own[verdict] >= least
                )
                print(
                    f"{verdict} at {least}:",
                    ", ".join(f"{given[r]} of {sum(p[0] == r for p in test)} {r}" for r in RELATIONS),
                )


if __name__ == "__main__":
    steps = {"map": train_map, "sentences": train_sentences, "pairs": train_pairs}
    parser = argparse.ArgumentParser(prog="make train")
    parser.add_argument("steps", nargs="*", default=list(steps), help="any of map, sentences and pairs")
    parser.add_argument("--hold-out", action="store_true", help="score on a tenth left out, and save nothing")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        for name in options.steps:
            steps[name](Path(scratch) if options.hold_out else None)
