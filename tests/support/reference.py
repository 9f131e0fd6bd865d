"""The method written the obvious way: the stock pipeline, run twice, with plain hooks. It uses no Padtone code."""

import inspect
from contextlib import ExitStack, contextmanager

import diffusers
import torch

from tests.support.lavi import Bridged

LENGTH = 24  # where the stock pipeline lets one choose


class Reference:
    def __init__(self, model, dtype=torch.float32, **arguments):
        if "@" in str(model):
            self.pipe = Bridged(model)
        else:
            index = diffusers.DiffusionPipeline.load_config(model)
            absent = {name: None for name, source in index.items() if source == [None, None]}
            self.pipe = diffusers.DiffusionPipeline.from_pretrained(model, dtype=dtype, **absent)
        self.site = None  # the step and block that is about to attend, in the conditional branch
        self.pipe.set_progress_bar_config(disable=True)
        self.kind = type(self.pipe).__name__
        self.denoiser = getattr(self.pipe, "unet", None) or self.pipe.transformer
        self.takes_length = "max_sequence_length" in inspect.signature(self.pipe.__call__).parameters
        self.arguments = arguments | ({"max_sequence_length": LENGTH} if self.takes_length else {})
        if "PixArt" in self.kind:
            self.arguments |= {"clean_caption": False, "use_resolution_binning": False}
        self.cross_attention = hasattr(self.pipe, "unet") or "PixArt" in self.kind
        self.has_pooled = self.kind in ("FluxPipeline", "StableDiffusionXLPipeline", "StableDiffusion3Pipeline")
        self.blocks = [
            module
            for name, module in self.denoiser.named_modules()
            if (
                name.endswith("attn2")
                if self.cross_attention
                else name.rpartition(".")[0].endswith("transformer_blocks")
            )
        ]

    def stock(self, prompt, hooks=(), **changes):
        arguments = self.arguments | changes
        generator = torch.Generator("cpu").manual_seed(arguments.pop("seed"))
        with ExitStack() as stack:
            for module, hook in hooks:
                stack.enter_context(module.register_forward_pre_hook(hook, with_kwargs=True))
            return self.pipe(prompt=prompt, generator=generator, **arguments).images[0]

    def lanes(self, prompt):
        """For each lane: its first row, its features, its tokens and its attention mask."""
        pipe, everything = self.pipe, slice(None)
        if "Klein" in self.kind:
            chat = [{"role": "user", "content": prompt}]
            prompt = pipe.tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
        if self.kind in ("StableDiffusionXLPipeline", "StableDiffusion3Pipeline"):
            split = pipe.text_encoder.config.hidden_size
            lanes = [(0, slice(split), pipe.tokenizer, 77), (0, slice(split, None), pipe.tokenizer_2, 77)]
            lanes += [(77, everything, pipe.tokenizer_3, LENGTH)] if hasattr(pipe, "tokenizer_3") else []
        else:
            lanes = [(0, everything, getattr(pipe, "tokenizer_2", pipe.tokenizer), LENGTH if self.takes_length else 77)]
        for first, features, tokenizer, length in lanes:
            if tokenizer is None:
                yield first, features, [""] * length, [0] * length
                continue
            text = pipe.maybe_convert_prompt(prompt, tokenizer) if hasattr(pipe, "maybe_convert_prompt") else prompt
            cut = tokenizer(text, padding="max_length", max_length=length, truncation=True)
            yield first, features, [tokenizer.decode([token]).strip() for token in cut.input_ids], cut.attention_mask

    @contextmanager
    def shortened(self, prompt, pads):
        """The stock pipeline with each encoder's input cut to the prompt and some pads."""
        lengths = {}
        for first, _, _, mask in self.lanes(prompt):
            lengths[first] = max(lengths.get(first, 0), sum(mask) + pads)
        encoders = [getattr(self.pipe, name, None) for name in ("bert", "text_encoder", "text_encoder_2")]
        before = dict(self.arguments)
        self.arguments |= {"max_sequence_length": lengths[77]} if 77 in lengths else {}
        with ExitStack() as hooks:
            for encoder in filter(None, encoders):
                hooks.enter_context(encoder.register_forward_pre_hook(lambda _, args: (args[0][:, : lengths[0]],)))
            yield
        self.arguments = before

    def cells(self, prompt, chooses):
        """`chooses(lane, row, token, is_prompt)` says whether a row is in the span."""
        return [
            (first + row, features)
            for lane, (first, features, tokens, mask) in enumerate(self.lanes(prompt))
            for row, token in enumerate(tokens)
            if chooses(lane, first + row, token, mask[row])
        ]

    def image(self, prompt, direction, chooses, pooled, *, level, clean, blocks=None, during=None):
        """`clean` names the clean pads, or is the other run's inputs."""
        cells = self.cells(prompt, chooses)
        full, empty = self.inputs(prompt), self.inputs("") if isinstance(clean, str) else _cloned(clean)
        if clean == "all-pads":
            empty["text"] = self.inputs("", self._pads_into_encoders())["text"]
        base, donor = (full, empty) if direction == "replace" else (empty, full)

        def copy(target, source, name):
            for row, features in cells:
                if name == "text":
                    target[row, features] = source[row, features]
                elif name == "mask":
                    target[..., row] = source[..., row]

        if level == "encoder":
            for name in base:
                copy(base[name], donor[name], name)
            return self.run(lambda step: base | ({"pooled": donor["pooled"]} if pooled and self.has_pooled else {}))

        seen = {}
        self.run(lambda step: donor, lambda call, step, block, parts: seen.update({(call, block): _cloned(parts)}))
        patches_pooled = pooled and self.has_pooled and (blocks is None or len(blocks) == len(self.blocks))

        def inputs(step):
            return base | ({"pooled": donor["pooled"]} if patches_pooled and (during is None or step in during) else {})

        def overwrite(call, step, block, parts):
            if (blocks is None or block in blocks) and (during is None or step in during):
                for name in parts:
                    copy(parts[name], seen[call, block][name], name)

        return self.run(inputs, overwrite)

    def inputs(self, prompt, hooks=()):
        """What the denoiser's conditional branch is given for this prompt."""
        calls = []
        self.stock(prompt, [(self.denoiser, lambda _, args, kwargs: calls.append(_cloned(_parts(kwargs)))), *hooks])
        self._calls = len(calls)
        return calls[0]

    def _pads_into_encoders(self):
        for suffix in ("", "_2", "_3"):
            encoder = getattr(self.pipe, f"text_encoder{suffix}", None if suffix else getattr(self.pipe, "bert", None))
            if encoder is not None:

                def pads(_, args, kwargs, pad=getattr(self.pipe, f"tokenizer{suffix}").pad_token_id):  # noqa: B008
                    ids = torch.full_like(args[0] if args else kwargs.pop("input_ids"), pad)
                    return (ids,), kwargs | {"attention_mask": None}

                yield encoder, pads

    def run(self, inputs, at_block=lambda *place: None):
        """The stock pipeline, with its conditional branch given `inputs(step)`."""
        steps, count = self.arguments["num_inference_steps"], self._calls
        # Guided klein makes a second, negative call; PNDM repeats its first step, and Heun all but its last.
        is_twice = "Klein" in self.kind and count == 2 * steps
        now = {"call": -1, "block": 0}

        def step():
            return max(now["call"] - 1, 0) if count == steps + 1 else now["call"] // (1 if count == steps else 2)

        def before_denoiser(_, args, kwargs):
            now.update(call=now["call"] + 1, block=0)
            if not (is_twice and now["call"] % 2):
                for name, part in _parts(kwargs, fresh=True).items():
                    part.copy_(inputs(step())[name])
            return args, kwargs

        def before_block(_, args, kwargs):
            if not (is_twice and now["call"] % 2):
                at_block(now["call"], step(), now["block"], _parts(kwargs, fresh=True))
            self.site = None if is_twice and now["call"] % 2 else (step(), now["block"])
            now["block"] += 1
            return args, kwargs

        return self.stock("", [(self.denoiser, before_denoiser), *((block, before_block) for block in self.blocks)])


def _parts(kwargs, *, fresh=False):
    """Views of the conditional branch's text, mask and pooled vector. `fresh` first makes them safe to edit."""
    added = kwargs.get("added_cond_kwargs") or {}
    text = "hidden_states" if kwargs["encoder_hidden_states"] is None else "encoder_hidden_states"
    places = [
        ("text", kwargs, text),
        ("mask", kwargs, "encoder_attention_mask"),
        ("mask", kwargs, "attention_mask"),
        ("pooled", kwargs, "pooled_projections"),
        ("pooled", added, "text_embeds"),
    ]
    parts = {}
    for name, holder, key in places:
        if holder.get(key) is not None:
            holder[key] = holder[key].clone() if fresh else holder[key]
            parts[name] = holder[key][-1]
    return parts


def _cloned(parts):
    return {name: part.clone() for name, part in parts.items()}
