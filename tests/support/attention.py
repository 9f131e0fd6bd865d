"""Attention the obvious way: torch's function is swapped for one that sees each block's whole matrix."""

from collections import defaultdict
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import torch


@contextmanager
def intercepted(reference, attend):
    """`attend(step, block, query, key, mask, text)` gives the mask to use. `text` has the text's key indexes."""
    real = torch.nn.functional.scaled_dot_product_attention

    def instead(query, key, value, attn_mask=None, **options):
        site, reference.site = reference.site, None
        if site:
            rows, keys = reference.rows, list(range(key.shape[2]))
            text = keys[-rows:] if "Diffusion3" in reference.kind else keys[:rows]
            attn_mask = attend(*site, query, key, attn_mask, text)
        return real(query, key, value, attn_mask=attn_mask, **options)

    reference.rows, reference.site = len(reference.inputs("")["text"]), None
    with patch.object(torch.nn.functional, "scaled_dot_product_attention", instead):
        yield


def attention_of(reference, run, aspect, *, reverse=False):
    """{(step, block): [head, row, y, x]} for the last pipeline call that `run` makes, on its finest grid."""
    seen = defaultdict(list)

    def record(step, block, query, key, mask, text):
        if (step, block) == (0, 0) and any(later for later, _ in seen):
            seen.clear()
        logits = query[-1].double() @ key[-1].double().mT / query.shape[-1] ** 0.5
        matrix = (logits if mask is None else logits + mask[-1]).softmax(-1).numpy()
        patches = [index for index in range(query.shape[2]) if reference.cross_attention or index not in text]
        maps = matrix[:, text][..., patches] if reverse else matrix[:, patches][..., text].transpose(0, 2, 1)
        seen[step, block].append(maps.reshape(*maps.shape[:2], round((len(patches) * aspect) ** 0.5), -1))
        return mask

    with intercepted(reference, record):
        run()
    finest = max(calls[0].shape[2] for calls in seen.values())
    means = {site: np.mean(calls, 0) for site, calls in seen.items()}
    return {
        site: maps.repeat(finest // maps.shape[2], 2).repeat(finest // maps.shape[2], 3) for site, maps in means.items()
    }
