"""Resolves a sweep against its model's tokenizers, and for a map over prompts against a typical one of them."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from padtone_engine.core.conditions import Condition
from padtone_engine.core.errors import AbsentError, PadtoneError
from padtone_engine.core.fields import filled
from padtone_engine.core.positions import chosen_rows
from padtone_engine.core.tokens import Tokens
from padtone_engine.models.checkpoints.checkpoint import Checkpoint, open_checkpoint
from padtone_engine.planning.roles import place_of, word_fields
from padtone_engine.planning.study import NamedCondition
from padtone_engine.planning.sweep import Sweep, SweepPlan, plan_prompts_sweep, plan_sweep
from padtone_engine.prompts.files import Prompt
from padtone_engine.prompts.sets import located

_SAMPLE = 200  # prompts


def plan_for(sweep: Sweep) -> SweepPlan:
    checkpoint = open_checkpoint(sweep.options.model)
    prompts = located(sweep.prompts, Path.cwd()) if isinstance(sweep.prompts, str) else sweep.prompts
    options = sweep.options.model_copy(update={"model": checkpoint.name})
    sweep = sweep.model_copy(update={"options": options, "prompts": prompts})
    if not sweep.is_over_prompts:
        return plan_sweep(sweep, checkpoint.profile, checkpoint.plan(options.under(Condition())).tokens)
    whole = NamedCondition(**dict(sweep.intervention), name="that is swept")
    listed = sweep.study([whole]).read_prompts()
    sample = listed[:: -(-len(listed) // _SAMPLE)]
    fields = word_fields(sample)
    return plan_prompts_sweep(sweep, checkpoint.profile, fields, *_typical(checkpoint, sweep, sample, fields))


def _typical(
    checkpoint: Checkpoint, sweep: Sweep, prompts: Sequence[Prompt], fields: list[str]
) -> tuple[Prompt, Tokens]:
    """Of the prompts that have the span and the most fields' words, the one of median length."""
    suited = []
    for prompt in prompts:
        tokens = checkpoint.tokenizers.cut(prompt.prompt, sweep.options.length)
        with suppress(AbsentError):
            if chosen_rows(filled(sweep.intervention, prompt.values), tokens):
                suited.append((sum(place_of(name, prompt) is not None for name in fields), prompt, tokens))
    if not suited:
        raise PadtoneError(f"The span {sweep.intervention.span} leaves no rows to sweep over in these prompts.")
    most = max(count for count, _, _ in suited)
    best = sorted((one[1:] for one in suited if one[0] == most), key=lambda one: one[1].lanes[-1].prompt_length)
    return best[len(best) // 2]
