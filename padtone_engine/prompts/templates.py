"""Makes prompts by filling a template, such as "a {colour} {thing}", from lists."""

import math
from collections.abc import Mapping, Sequence
from itertools import chain, count, permutations, product
from random import Random

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.fields import MAX_FIELDS, fill, names_in
from padtone_engine.prompts.files.limits import MAX_PROMPTS
from padtone_engine.prompts.prompt import Prompt

_Choice = tuple[int, ...]  # for each name, the place of its value in its list
# After this many draws that repeat a prompt, each further one frees one more name from taking a value that is due.
_EVEN_TRIES = 4


def expand(
    template: str, lists: Mapping[str, Sequence[str]], *, limit: int | None = None, distinct: bool = True, seed: int = 0
) -> list[Prompt]:
    """Every way to fill the template in the lists' order, or a sample of `limit` if there are more than that.

    Each name becomes a field. With `distinct`, names that have the same values differ within a prompt.
    """
    names = _names(template)
    values = {name: _values(name, lists) for name in names}
    groups: dict[object, list[str]] = {}
    for name in names:
        groups.setdefault(frozenset(values[name]) if distinct else name, []).append(name)
    for first, *others in groups.values():
        if len(others) >= len(values[first]):
            raise PadtoneError(
                f"{', '.join(f'{{{name:.40}}}' for name in (first, *others))} must differ within a prompt, so their "
                f"list needs {len(others) + 1} values, and it has {len(values[first])}."
            )
        values |= dict.fromkeys(others, values[first])
    shape = [(len(values[group[0]]), len(group)) for group in groups.values()]
    grouped, prompts = list(chain(*groups.values())), []
    for choice in _choices(shape, limit, Random(seed)):
        places = dict(zip(grouped, choice, strict=True))
        fields = {name: values[name][places[name]] for name in names}
        prompts.append(Prompt.model_validate({"prompt": fill(template, fields).strip()} | fields))
    return prompts


def _names(template: str) -> tuple[str, ...]:
    if not template.strip():
        raise PadtoneError("The template is empty. Write one such as 'a {colour} {thing}'.")
    if "prompt" in (names := names_in(template)):
        raise PadtoneError("{prompt} stands for the whole prompt, so a template cannot hold it. Use another name.")
    if len(names) > MAX_FIELDS:
        raise PadtoneError(f"The template has {len(names):,} names; the limit is {MAX_FIELDS}.")
    return names


def _values(name: str, lists: Mapping[str, Sequence[str]]) -> list[str]:
    if name not in lists:
        raise PadtoneError(f"The template uses {{{name:.80}}}, which has no list. To mean a brace, write it twice.")
    if isinstance(lists[name], str):
        raise PadtoneError(f"{{{name:.80}}} needs a list of values, and has one text.")
    if not (values := list(dict.fromkeys(filter(None, (str(value).strip() for value in lists[name]))))):
        raise PadtoneError(f"The list for {{{name:.80}}} is empty. Give it at least one value.")
    return values


def _choices(shape: list[tuple[int, int]], limit: int | None, rng: Random) -> list[_Choice]:
    """`shape` has, for each group of names that must differ, how many values and how many names it has."""
    if limit is not None and limit < 1:
        raise PadtoneError(f"A sample needs at least 1 prompt, not {limit}.")
    total = math.prod(math.perm(*group) for group in shape)
    if (wanted := min(total, limit or total)) > MAX_PROMPTS:
        raise PadtoneError(
            f"The template would give {wanted:,} prompts; the limit is {MAX_PROMPTS:,}. "
            "Take a sample of at most that many, or shorten the lists."
        )
    if 2 * wanted <= total:
        return _sample(shape, wanted, rng)
    # Draws would mostly repeat. What an even sample leaves over is even too.
    left_out = set(_sample(shape, total - wanted, rng))
    every = (tuple(chain(*parts)) for parts in product(*(permutations(range(size), names) for size, names in shape)))
    kept = [choice for choice in every if choice not in left_out]
    if left_out:
        rng.shuffle(kept)
    return kept


def _sample(shape: list[tuple[int, int]], wanted: int, rng: Random) -> list[_Choice]:
    """Each name goes through its values in rounds of its own, so that no two names move in step."""
    groups = [[_Rounds(size) for _ in range(names)] for size, names in shape]
    every = list(chain(*groups))
    found: dict[_Choice, None] = {}
    while len(found) < wanted:
        for tries in count():
            freed = rng.sample(every, min(tries - _EVEN_TRIES, len(every))) if tries > _EVEN_TRIES else []
            if (choice := tuple(place for group in groups for place in _draw(group, freed, rng))) not in found:
                break
        found[choice] = None
        for rounds, place in zip(every, choice, strict=True):
            rounds.use(place)
    return list(found)


def _draw(group: list["_Rounds"], freed: list["_Rounds"], rng: Random) -> list[int]:
    taken: dict[_Rounds, int] = {}
    # The name with the fewest values left chooses first, or another could take its last one.
    for rounds in sorted(group, key=lambda one: (len(one.due), rng.random())):
        others = set(taken.values())
        pool = range(len(rounds.uses)) if rounds in freed or others.issuperset(rounds.due) else rounds.due
        while (place := rng.choice(pool)) in others:
            pass
        taken[rounds] = place
    return [taken[rounds] for rounds in group]


class _Rounds:
    """One name's values. Those that it has used least are due."""

    def __init__(self, size: int) -> None:
        self.uses = [0] * size
        self._start_round()

    def use(self, place: int) -> None:
        self.uses[place] += 1
        if place in self._index:
            # The last one fills the gap, so that a long list costs no more than a short one.
            last = self.due[-1]
            self.due[self._index[place]], self._index[last] = last, self._index[place]
            del self.due[-1], self._index[place]
        if not self.due:
            self._start_round()

    def _start_round(self) -> None:
        least = min(self.uses)
        self.due = [place for place, uses in enumerate(self.uses) if uses == least]
        self._index = {place: index for index, place in enumerate(self.due)}
