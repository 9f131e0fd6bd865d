"""The best plain script: stock diffusers, forward hooks, and all runs of an image or a prompt in one batch."""

from contextlib import ExitStack
from functools import partial

import open_clip
import torch


class Script:
    def __init__(self, pipe, side, steps, length, guidance):
        self.pipe, self.is_flux, self.length = pipe, "Flux" in type(pipe).__name__, length
        self.settings = {"width": side, "height": side, "num_inference_steps": steps, "guidance_scale": guidance or 0.0}
        denoiser, is_unet = getattr(pipe, "unet", None) or pipe.transformer, hasattr(pipe, "unet")
        stages = (denoiser.down_blocks, denoiser.mid_block, denoiser.up_blocks) if is_unet else [denoiser]
        self.blocks = [
            module
            for stage in stages
            for name, module in stage.named_modules()
            if (name.endswith("attn2") if is_unet else name.rpartition(".")[0].endswith("transformer_blocks"))
        ]
        self.clean = self.encode("")

    @torch.no_grad()
    def encode(self, prompt):
        """The pipeline's text arguments, for one prompt."""
        pipe, kind = self.pipe, type(self.pipe).__name__
        if self.is_flux:
            return dict(
                zip(
                    ("prompt_embeds", "pooled_prompt_embeds"),
                    pipe.encode_prompt(prompt, max_sequence_length=self.length),
                    strict=False,
                )
            )
        if kind == "StableDiffusionPipeline":
            return {"prompt_embeds": pipe.encode_prompt(prompt, pipe.device, 1, False)[0]}
        is_xl = "XL" in kind
        rows, _, pooled, _ = pipe.encode_prompt(prompt, *[None] * (2 - is_xl), do_classifier_free_guidance=False)
        clean = getattr(self, "clean", {"prompt_embeds": rows, "pooled_prompt_embeds": pooled})
        negative = {f"negative_{name}": clean[name] * (not is_xl) for name in ("prompt_embeds", "pooled_prompt_embeds")}
        return {"prompt_embeds": rows, "pooled_prompt_embeds": pooled, **negative}

    def patched(self, base, donor, rows, seed, block=None, step=None):
        calls = [0] * len(self.blocks)

        def copy(number, _, args, kwargs):
            calls[number] += 1
            if step is None or calls[number] == step + 1:
                text = kwargs["encoder_hidden_states"].clone()
                text[-2, rows] = text[-1, rows]
                return args, kwargs | {"encoder_hidden_states": text}
            return None

        with ExitStack() as hooks:
            for number in range(len(self.blocks)) if block is None else [block]:
                hooks.enter_context(
                    self.blocks[number].register_forward_pre_hook(partial(copy, number), with_kwargs=True)
                )
            return self.images([base, donor], seed, shown=1)[0]

    @torch.no_grad()
    def images(self, texts, seed, shown=None):
        pipe, vae = self.pipe, self.pipe.vae
        batch = {name: torch.cat([text[name] for text in texts]) for name in texts[0]}
        generators = [torch.Generator().manual_seed(seed) for _ in texts]
        latents = pipe(**batch, generator=generators, output_type="latent", **self.settings).images[:shown]
        if self.is_flux:
            latents = pipe._unpack_latents(
                latents, self.settings["height"], self.settings["width"], pipe.vae_scale_factor
            )
        pixels = vae.decode(latents / vae.config.scaling_factor + (vae.config.shift_factor or 0)).sample
        return pipe.image_processor.postprocess(pixels)

    def load_scorer(self, folder):
        self.clip, self.prepare = open_clip.create_model_from_pretrained(f"local-dir:{folder}", device=self.pipe.device)
        self.tokenize = open_clip.get_tokenizer(f"local-dir:{folder}")

    @torch.no_grad()
    def four_conditions(self, prompt, is_prompt, seed, folder):
        """`is_prompt` marks the prompt's rows."""
        full, clean, device = self.encode(prompt), self.clean, self.pipe.device
        kept = [
            own
            | {
                "prompt_embeds": torch.where(
                    is_prompt.to(device)[:, None], own["prompt_embeds"], other["prompt_embeds"]
                )
            }
            for own, other in ((full, clean), (clean, full))
        ]
        images = self.images([full, *kept, clean], seed)
        features = self.clip.eval().encode_image(torch.stack(list(map(self.prepare, images))).to(device))
        scores = torch.cosine_similarity(features, self.clip.encode_text(self.tokenize([prompt]).to(device)))
        torch.save((features.cpu(), scores.cpu()), folder / f"{seed}.pt")
        for index, image in enumerate(images):
            image.save(folder / f"{seed}-{index}.png")
        return images
