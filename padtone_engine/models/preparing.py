"""What pipelines do to a prompt before they tokenize it, keeping track of where each character came from."""

from typing import Any

# Stretches of text for the tokenizer, each with the range of the prompt that it stands for.
Pieces = list[tuple[str, tuple[int, int]]]
NOWHERE = (0, 0)


def as_typed(tokenizer: Any, prompt: str) -> Pieces:
    return [(letter, (index, index + 1)) for index, letter in enumerate(prompt)]


def lower_case(tokenizer: Any, prompt: str) -> Pieces:
    """Lowered as a whole, because a Greek sigma's form depends on its neighbours."""
    lowered = iter(prompt.lower())
    pieces = [("".join(next(lowered) for _ in letter.lower()), origin) for letter, origin in as_typed(None, prompt)]
    return pieces[len(prompt) - len(prompt.lstrip()) : len(prompt.rstrip())]


def with_inversions(tokenizer: Any, prompt: str) -> Pieces:
    """A textual-inversion token of several vectors is followed by `<token>_1`, `<token>_2` and so on."""
    pieces, added = as_typed(tokenizer, prompt), tokenizer.added_tokens_encoder
    for token in {token for token in added if f"{token}_1" in added}.intersection(tokenizer.tokenize(prompt)):
        count = next(number for number in range(1, len(added) + 1) if f"{token}_{number}" not in added)
        rest, start = "".join(f" {token}_{number}" for number in range(1, count)), prompt.find(token)
        while start >= 0:
            stop = start + len(token)
            pieces[stop - 1] = (token[-1] + rest, (start, stop))
            start = prompt.find(token, stop)
    return pieces


def in_chat_template(tokenizer: Any, prompt: str) -> Pieces:
    def rendered(content: str) -> str:
        messages = [{"role": "user", "content": content}]
        options = {"tokenize": False, "add_generation_prompt": True, "enable_thinking": False}
        return str(tokenizer.apply_chat_template(messages, **options))

    text, start = rendered(prompt), rendered("\0").index("\0")
    # Some templates trim the prompt.
    pieces = as_typed(tokenizer, prompt)
    if not text.startswith(prompt, start):
        pieces = pieces[len(prompt) - len(prompt.lstrip()) : len(prompt.rstrip())]
    return [(text[:start], NOWHERE), *pieces, (text[start + len(pieces) :], NOWHERE)]
