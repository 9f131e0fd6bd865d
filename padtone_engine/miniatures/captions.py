"""Varied captions for scenes, with what each word says about the picture."""

import string
from dataclasses import dataclass
from random import Random

from padtone_engine.miniatures.scenes import COLOURS, SHAPES, Scene, Thing

_NOUNS = {"house": ("cottage",), "boat": ("sailboat", "ship"), "tree": ("pine",)}
# In a setting's phrases the starred word carries the meaning.
_SETTINGS = {
    "grass": ("on *grass", "on the *grass", "in a *meadow", "on a *lawn"),
    "sand": ("on *sand", "on the *sand", "on a *beach", "in the *desert"),
    "snow": ("on *snow", "in the *snow", "in *snow", "in *winter"),
    "noon": ("at *noon", "by *day", "on a *sunny *day", "in *daylight"),
    "sunset": ("at *sunset", "at *dusk", "in the *evening", "under a *sunset sky"),
    "night": ("at *night", "by *night", "at *midnight", "under the *night sky"),
}
_PAIRS = (
    "LEFT left of RIGHT",
    "LEFT to the left of RIGHT",
    "RIGHT right of LEFT",
    "RIGHT to the right of LEFT",
    "LEFT and RIGHT",
    "LEFT next to RIGHT",
    "LEFT beside RIGHT",
    "LEFT near RIGHT",
    "LEFT with RIGHT",
    "LEFT on the left and RIGHT on the right",
    "RIGHT on the right and LEFT on the left",
)
_OPENINGS = ("a picture of", "a drawing of", "a photo of", "an image of", "there is")
_ARTICLES = ("a", "a", "a", "a", "the", "one", "")


@dataclass(frozen=True)
class Word:
    text: str
    subject: str = ""  # an object's place, "ground" or "sky"
    value: str = ""


def vocabulary() -> list[str]:
    phrases = [*COLOURS, *SHAPES, *_PAIRS, *_OPENINGS, *_ARTICLES, "an"]
    phrases += [phrase for group in (*_NOUNS.values(), *_SETTINGS.values()) for phrase in group]
    return sorted({word.lstrip("*") for phrase in phrases for word in phrase.split() if not word.isupper()})


def text_of(caption: list[Word]) -> str:
    return " ".join(word.text for word in caption)


def describe(scene: Scene, rng: Random, *, omit: float = 0.0) -> list[Word]:
    """A caption that leaves out each setting with probability `omit`, and colours half as often."""
    things = {thing.place.upper(): _name(thing, rng, omit / 2) for thing in scene.things}
    template = rng.choice(_PAIRS) if len(things) == 2 else "MIDDLE"
    caption = [word for part in template.split() for word in things.get(part, [Word(part)])]
    if rng.random() < 0.15:
        caption = [*map(Word, rng.choice(_OPENINGS).split()), *caption]
    for subject, value in rng.sample([("ground", scene.ground), ("sky", scene.sky)], 2):
        if rng.random() >= omit:
            parts = rng.choice(_SETTINGS[value]).split()
            phrase = [Word(part[1:], subject, value) if part[0] == "*" else Word(part) for part in parts]
            caption = phrase + caption if rng.random() < 0.15 else caption + phrase
    return caption


def as_typed(caption: list[Word], rng: Random) -> list[Word]:
    """The caption with capitals, punctuation and unknown words, which must change nothing."""
    caption = list(caption)
    while rng.random() < 0.2:
        junk = "".join(rng.choices(string.ascii_lowercase + "é-3", k=rng.randint(2, 7)))
        caption.insert(rng.randint(0, len(caption)), Word(junk))
    texts = [word.text + (rng.choice(",,,.!") if rng.random() < 0.04 else "") for word in caption]
    if texts and rng.random() < 0.15:
        texts[0] = texts[0].capitalize()
    if rng.random() < 0.12:
        texts = list(map(rng.choice((str.upper, str.capitalize)), texts))
    return [Word(text, word.subject, word.value) for text, word in zip(texts, caption, strict=True)]


def training_caption(scene: Scene, rng: Random) -> list[Word]:
    return as_typed([] if rng.random() < 0.04 else describe(scene, rng, omit=0.25), rng)


def _name(thing: Thing, rng: Random, omit_colour: float) -> list[Word]:
    noun = rng.choice((thing.shape, thing.shape, *_NOUNS.get(thing.shape, ())))
    words = [Word(noun, thing.place, thing.shape)]
    if rng.random() >= omit_colour:
        words.insert(0, Word(thing.colour, thing.place, thing.colour))
    article = rng.choice(_ARTICLES)
    if article == "a" and words[0].text[0] in "aeiou" and rng.random() < 0.8:
        article = "an"
    return [Word(article), *words] if article else words
