"""The method written the obvious way: the stock pipeline, run twice, with plain hooks. It uses no Padtone code."""

import diffusers
import torch


class Reference:
    def __init__(self, folder, dtype=torch.float32):
        self.pipe = diffusers.DiffusionPipeline.from_pretrained(folder, dtype=dtype)
        self.pipe.set_progress_bar_config(disable=True)
        self.blocks = [*self.pipe.transformer.transformer_blocks, *self.pipe.transformer.single_transformer_blocks]

    def stock(self, *, seed, **arguments):
        return self.pipe(generator=torch.Generator("cpu").manual_seed(seed), **arguments).images[0]

    @torch.no_grad()
    def image(self, prompt, direction, rows, pooled, *, level, clean, length, blocks=None, during=None, **arguments):
        full = self.pipe.encode_prompt(prompt, max_sequence_length=length)[:2]
        empty = self.pipe.encode_prompt("", max_sequence_length=length)[:2]
        if clean == "all-pads":
            empty = self.pipe.text_encoder_2(torch.full((1, length), self.pipe.tokenizer_2.pad_token_id))[0], empty[1]
        base, donor = (full, empty) if direction == "replace" else (empty, full)

        def run(text, *hooks):
            try:
                return self.stock(prompt_embeds=text[0], pooled_prompt_embeds=text[1], **arguments)
            finally:
                for hook in hooks:
                    hook.remove()

        if level == "encoder":
            mixed = base[0].clone()
            mixed[:, rows] = donor[0][:, rows]
            return run((mixed, donor[1] if pooled else base[1]))

        count = len(self.blocks)
        blocks = range(count) if blocks is None else blocks
        during = range(arguments["num_inference_steps"]) if during is None else during
        seen, calls = [], [0]

        def record(module, args, kwargs):
            seen.append(kwargs["encoder_hidden_states"].clone())

        def overwrite(module, args, kwargs):
            step, block = divmod(calls[0], count)
            if step in during and block in blocks:
                kwargs["encoder_hidden_states"] = kwargs["encoder_hidden_states"].clone()
                kwargs["encoder_hidden_states"][:, rows] = seen[calls[0]][:, rows]
            calls[0] += 1
            return args, kwargs

        def swap_pooled(module, args, kwargs):
            if pooled and len(blocks) == count and calls[0] // count in during:
                kwargs["pooled_projections"] = donor[1]
            return args, kwargs

        run(donor, *(block.register_forward_pre_hook(record, with_kwargs=True) for block in self.blocks))
        return run(
            base,
            self.pipe.transformer.register_forward_pre_hook(swap_pooled, with_kwargs=True),
            *(block.register_forward_pre_hook(overwrite, with_kwargs=True) for block in self.blocks),
        )
