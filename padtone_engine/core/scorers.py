"""Which networks score a model's images, and what they are called beside a figure."""

from typing import NamedTuple

from padtone_engine.core.catalogue import catalogue_entry
from padtone_engine.core.frozen import Frozen

NONE, MINI_CLIP, INCEPTION, DINOV2 = "none", "mini-clip", "inception", "dinov2"
OPENAI_CLIP, SIGLIP = "ViT-L-14-quickgelu/openai", "google/siglip-base-patch16-224"
SMALL_JUDGE, LARGE_JUDGE = "HuggingFaceTB/SmolVLM-256M-Instruct", "Qwen/Qwen3-VL-4B-Instruct"


class ScorerChoice(NamedTuple):
    clip: str
    kid: str


def choose_scorers(model: str, scorer: str | None, kid_features: str | None) -> ScorerChoice:
    entry = catalogue_entry(model)
    own = entry.scorer if entry else None
    clip = scorer or own or OPENAI_CLIP
    return ScorerChoice(clip, kid_features or (clip if clip in (NONE, MINI_CLIP) else own or INCEPTION))


def choose_judge(model: str, judge: str | None) -> str:
    """The built-in scenes are plain enough for a judge that runs on any processor."""
    entry = catalogue_entry(model)
    return judge or (SMALL_JUDGE if entry and entry.folder else LARGE_JUDGE)


class Source(Frozen):
    """A feature extractor, a judge or a plug-in's function as it was loaded."""

    label: str = NONE
    id: str = ""  # changes with its weights; empty if there are no features
    problem: str = ""  # why it could not be loaded


class Sources(Frozen):
    clip: Source = Source()
    kid: Source = Source()

    @property
    def key(self) -> str:
        return f"{self.clip.id} | {self.kid.id}"

    @property
    def problems(self) -> list[str]:
        return list(dict.fromkeys(source.problem for source in (self.clip, self.kid) if source.problem))

    @property
    def clip_scale(self) -> str:
        return f"{self.clip.label}, raw cosine"

    @property
    def kid_scale(self) -> str:
        return f"{self.kid.label} features, unscaled"
