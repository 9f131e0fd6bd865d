"""Tiny random judges in the real formats, scaled so that their answers depend on the image and the question."""

import string

import torch
import transformers as tf
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers

from padtone_engine.miniatures.captions import vocabulary

ARCHITECTURES = ("idefics3", "llava", "qwen2_5_vl", "qwen3_vl", "gemma3")
_WORDS = "yes no what which is are it this color colour shape object sky ground answer word or picture user assistant"
_TEXT = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 16,
    "max_position_embeddings": 512,
}
_VISION = {
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "image_size": 32,
    "patch_size": 8,
}


def tiny_judge(folder, architecture="idefics3", seed=0):
    """Its tokenizer has the scenes' words in four spellings, spells other ASCII out, and lacks all else."""
    processor, config = _BUILDERS[architecture]()
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        model = tf.AutoModelForImageTextToText.from_config(config)
        for weight in model.parameters():
            if weight.ndim > 1:
                torch.nn.init.normal_(weight, std=1.2 / weight[0].numel() ** 0.5)
    model.generation_config = tf.GenerationConfig(
        eos_token_id=processor.tokenizer.eos_token_id, do_sample=True, temperature=0.7, repetition_penalty=1.5
    )
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def _tokenizer(*marks, **named):
    words = [*vocabulary(), *_WORDS.split()]
    pieces = [space + case for word in words for case in (word, word.capitalize()) for space in ("", " ")]
    pieces += [*string.printable, *(f"##{character}" for character in string.printable)]
    ids = {piece: index for index, piece in enumerate(dict.fromkeys(["<unk>", "<pad>", "<s>", "<end>", *pieces]))}
    backend = Tokenizer(models.WordPiece(ids, unk_token="<unk>"))
    backend.pre_tokenizer = pre_tokenizers.Split(Regex(r" ?\p{L}+|[\s\S]"), "isolated")
    backend.decoder = decoders.Sequence([decoders.Replace("##", ""), decoders.Fuse()])
    backend.add_special_tokens([*marks, *named.values()])
    special = {"unk_token": "<unk>", "pad_token": "<pad>", "bos_token": "<s>", "eos_token": "<end>"}
    return tf.PreTrainedTokenizerFast(tokenizer_object=backend, extra_special_tokens=named, **special)


def _template(image):
    return (
        "<s>{% for message in messages %}User:{% for part in message['content'] %}"
        "{% if part['type'] == 'image' %}" + image + "{% else %}{{ part['text'] }}{% endif %}"
        "{% endfor %}<end>{% endfor %}{% if add_generation_prompt %}Assistant:{% endif %}"
    )


def _text(tokenizer, **more):
    return _TEXT | {"vocab_size": len(tokenizer), "pad_token_id": 1, "bos_token_id": 2, "eos_token_id": 3} | more


def _idefics3():
    tiles = [f"<row_{row}_col_{column}>" for row in range(1, 7) for column in range(1, 7)]
    tokenizer = _tokenizer("<fake_token_around_image>", "<image>", "<end_of_utterance>", "<global-img>", *tiles)
    images = tf.Idefics3ImageProcessor(size={"longest_edge": 128}, max_image_size={"longest_edge": 32})
    processor = tf.Idefics3Processor(images, tokenizer, image_seq_len=4, chat_template=_template("<image>"))
    return processor, tf.Idefics3Config(
        vision_config=dict(_VISION),
        text_config=_text(tokenizer, model_type="llama"),
        image_token_id=processor.image_token_id,
        pad_token_id=1,
    )


def _llava():
    tokenizer = _tokenizer(image_token="<image>")
    processor = tf.LlavaProcessor(
        tf.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size={"height": 32, "width": 32}),
        tokenizer,
        patch_size=8,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=_template("<image> "),
    )
    return processor, tf.LlavaConfig(
        vision_config=_VISION | {"model_type": "clip_vision_model"},
        text_config=_text(tokenizer, model_type="llama"),
        image_token_index=tokenizer.image_token_id,
    )


def _qwen(processor_class, video_class, config_class, vision, rope):
    marks = {
        "image_token_id": "<|image_pad|>",
        "video_token_id": "<|video_pad|>",
        "vision_start_token_id": "<|vision_start|>",
        "vision_end_token_id": "<|vision_end|>",
    }
    tokenizer = _tokenizer(*marks.values())
    images = tf.Qwen2VLImageProcessor(patch_size=8, size={"shortest_edge": 32**2, "longest_edge": 96**2})
    template = _template("<|vision_start|><|image_pad|><|vision_end|>")
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [4, 2, 2]} | rope
    sizes = {"depth": 2, "hidden_size": 16, "intermediate_size": 32, "num_heads": 2, "out_hidden_size": 32}
    return processor_class(images, tokenizer, video_class(), chat_template=template), config_class(
        vision_config=sizes | {"patch_size": 8} | vision,
        text_config=_text(tokenizer, rope_parameters=rope),
        **{name: tokenizer.convert_tokens_to_ids(mark) for name, mark in marks.items()},
    )


def _qwen2_5_vl():
    vision = {"window_size": 32, "fullatt_block_indexes": [1]}
    return _qwen(tf.Qwen2_5_VLProcessor, tf.Qwen2VLVideoProcessor, tf.Qwen2_5_VLConfig, vision, {})


def _qwen3_vl():
    vision = {"num_position_embeddings": 16, "deepstack_visual_indexes": [0]}
    return _qwen(tf.Qwen3VLProcessor, tf.Qwen3VLVideoProcessor, tf.Qwen3VLConfig, vision, {"mrope_interleaved": True})


def _gemma3():
    tokenizer = _tokenizer(boi_token="<start_of_image>", eoi_token="<end_of_image>", image_token="<image_soft_token>")
    images = tf.Gemma3ImageProcessor(size={"height": 32, "width": 32})
    processor = tf.Gemma3Processor(images, tokenizer, chat_template=_template("<start_of_image>"), image_seq_length=4)
    layers = ["sliding_attention", "full_attention"]  # the window is shorter than a prompt
    return processor, tf.Gemma3Config(
        vision_config=dict(_VISION),
        tie_word_embeddings=False,  # or it would only repeat its last token
        text_config=_text(tokenizer, sliding_window=8, layer_types=layers, query_pre_attn_scalar=16),
        mm_tokens_per_image=4,
        boi_token_index=tokenizer.boi_token_id,
        eoi_token_index=tokenizer.eoi_token_id,
        image_token_index=tokenizer.image_token_id,
    )


_BUILDERS = dict(zip(ARCHITECTURES, (_idefics3, _llava, _qwen2_5_vl, _qwen3_vl, _gemma3), strict=True))
