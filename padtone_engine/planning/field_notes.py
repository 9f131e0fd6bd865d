"""What a user should know about a study's fields before it runs."""

import re
from collections.abc import Iterator, Sequence

from padtone_engine.core.fields import fill
from padtone_engine.planning.roles import places_of
from padtone_engine.planning.study import Study
from padtone_engine.prompts.files import Prompt
from padtone_engine.wording.phrases import counted

BENCHMARK_SEED = "evaluation_seed"


def field_notes(study: Study, prompts: Sequence[Prompt]) -> Iterator[str]:
    if isinstance(study.seed, int) and BENCHMARK_SEED in prompts[0].fields:
        yield f"The prompts have their own seeds, which are used only if the study's seed is {{{BENCHMARK_SEED}}}."
    for name in study.image_fields:
        if name != "prompt" and (empty := sum(not one.values.get(name, "").strip() for one in prompts)):
            yield f"{{{name}}} is empty in {counted(empty, 'prompt')}, which the conditions that use it leave out."
    spans = {part.span or "" for arm in study.arms for part in arm.interventions}
    for name in (
        name for name in study.image_fields if any(re.search(rf'"{{{re.escape(name)}}}"(?!\[)', one) for one in spans)
    ):
        if twice := sum(len(places_of(name, one)) > 1 for one in prompts):
            yield f"{{{name}}} stands more than once in {counted(twice, 'prompt')}, and its span takes every place."
    for measure in study.measures:
        if left_out := sum(measure.filled(one.values) is None for one in prompts):
            yield (
                f"The measure {measure.name!r} leaves out {counted(left_out, 'prompt')}, "
                "for an empty field or an answer that is the same as against."
            )
    if isinstance(study.seed, str):
        owners: dict[str, set[str]] = {}
        for prompt in prompts:
            if prompt.values.get(study.seed[1:-1].strip(), "").strip():
                owners.setdefault(fill(study.seed, prompt.values), set()).add(prompt.prompt)
        if (sharing := len({text for own in owners.values() if len(own) > 1 for text in own})) > len(prompts) / 10:
            yield f"{sharing:,} prompts share a seed with another, which can bias KID and narrow the intervals."
