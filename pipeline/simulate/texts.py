"""Short simulated texts, composed from the sentence frames and topic terms in phrases.json."""

import json
from importlib.resources import files

import numpy as np

PHRASES = json.loads(files("cassim.pipeline.simulate").joinpath("phrases.json").read_text(encoding="utf-8"))
TOPIC_NAMES = tuple(PHRASES["en"]["terms"])


def draw_languages(count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.choice(list(PHRASES), count, p=[phrases["share"] for phrases in PHRASES.values()])


def compose(topic: int, language: str, rng: np.random.Generator) -> str:
    phrases = PHRASES[language]
    terms, sentences, endings = phrases["terms"][TOPIC_NAMES[topic]], phrases["sentences"], phrases["endings"]
    sentence = sentences[rng.integers(len(sentences))].format(*(terms[i] for i in rng.permutation(len(terms))))
    return f"{sentence[0].upper()}{sentence[1:]} {endings[rng.integers(len(endings))]}".strip()
