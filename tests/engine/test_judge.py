"""The judge against one whole forward pass for each spelling, and LPIPS against torchmetrics."""

import json
import math
import shutil
import socket
import time
from functools import cache
from random import Random

import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import constants
from PIL import Image
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.result import ignore
from padtone_engine.core.scorers import SMALL_JUDGE
from padtone_engine.measures import judge as judge_module
from padtone_engine.measures.judge import Judge, Question
from padtone_engine.measures.judge_answers import Choices, Speller
from padtone_engine.measures.lpips import Lpips
from padtone_engine.miniatures.drawing import draw_scene
from padtone_engine.miniatures.scenes import COLOURS, Scene, Thing
from tests.support.hub import serving
from tests.support.judges import ARCHITECTURES, tiny_judge

CPU = torch.device("cpu")
DAY, NIGHT = (
    draw_scene(Scene((Thing("middle", colour, "house"),), "sand", sky), Random(0))
    for colour, sky in (("red", "noon"), ("blue", "night"))
)
IMAGES = [DAY, NIGHT.resize((96, 96))]  # Qwen gives them different numbers of tokens
COLOUR = "What color is the house? Answer with one word."
QUESTIONS = [
    Question(COLOUR, "red", ("blue", "pink")),
    Question(COLOUR, "blue car", ()),
    Question("Is it night?", "Yes", ("No",)),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("judges")
    return cache(lambda architecture="idefics3": tiny_judge(root / architecture, architecture))


@pytest.fixture
def copied(folder, tmp_path):
    return shutil.copytree(folder(), tmp_path / "copy")


def loaded(name):
    judge = Judge(str(name))
    judge.fetch(ignore)
    judge.load(CPU)
    return judge


class Reference:
    def __init__(self, path):
        self.processor = transformers.AutoProcessor.from_pretrained(path)
        self.model = transformers.AutoModelForImageTextToText.from_pretrained(path, dtype=torch.float32)
        self.processor.image_processor.do_image_splitting = False

    def inputs(self, image, question, reply=""):
        chat = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": question}]}]
        prompt = self.processor.apply_chat_template(chat, add_generation_prompt=True)
        return self.processor(text=[prompt + reply], images=[[image]], return_tensors="pt")

    @torch.no_grad()
    def spelling(self, image, question, reply):
        start, inputs = self.inputs(image, question).input_ids.shape[1], self.inputs(image, question, reply)
        logs = self.model(**inputs).logits[0].double().log_softmax(-1)
        return math.exp(sum(logs[at - 1, inputs.input_ids[0, at]] for at in range(start, len(logs))))

    def answer(self, image, question, answer):
        cases = {answer, answer.capitalize(), answer.lower()}
        return sum(self.spelling(image, question, space + case) for case in cases for space in ("", " "))

    def value(self, image, question):
        own, *rivals = (self.answer(image, question.text, one) for one in (question.answer, *question.against))
        return own / (own + sum(rivals)) if rivals else own


def count_encodings(monkeypatch, encoder_class):
    calls, forward = [], encoder_class.forward
    monkeypatch.setattr(encoder_class, "forward", lambda *args, **kwargs: calls.append(1) or forward(*args, **kwargs))
    return calls


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_values_are_those_of_a_forward_pass_for_each_spelling(folder, architecture):
    judge, reference = loaded(folder(architecture)), Reference(folder(architecture))
    expected = np.array([[reference.value(image, question) for question in QUESTIONS] for image in IMAGES])
    assert np.abs(np.log(expected[0] / expected[1])).min() > 0.003  # so a judge that ignored the image would fail
    assert judge.shares_images
    np.testing.assert_allclose(judge.probabilities(IMAGES, [QUESTIONS] * 2), expected, rtol=1e-4)
    alone = judge.probabilities([*IMAGES, DAY], [QUESTIONS[2:], QUESTIONS[:1], []])
    assert alone == [[pytest.approx(expected[0, 2], rel=1e-4)], [pytest.approx(expected[1, 0], rel=1e-4)], []]
    judge.shares_images = False
    np.testing.assert_allclose(judge.probabilities(IMAGES[1:], [QUESTIONS[1:]]), expected[1:, 1:], rtol=1e-4)


@pytest.mark.parametrize("architecture", ["idefics3", "qwen3_vl", "gemma3"])
def test_a_reply_is_the_greedy_one_whatever_sampling_the_repository_asks_for(folder, architecture):
    judge, reference = loaded(folder(architecture)), Reference(folder(architecture))
    for image, reply in zip(IMAGES, judge.replies(IMAGES, COLOUR), strict=True):
        inputs = reference.inputs(image, COLOUR)
        said = reference.model.generate(**inputs, max_new_tokens=8, do_sample=False, repetition_penalty=1.0)
        text = reference.processor.decode(said[0, inputs.input_ids.shape[1] :], skip_special_tokens=True)
        assert reply.text == text.strip().partition("\n")[0].strip().removesuffix(".")
        assert 0 < reply.probability < 1


def test_each_image_is_encoded_once_however_many_batches_its_answers_need(folder, monkeypatch):
    judge = loaded(folder())
    many = [Question(f"Is it {number}?", "pink", ("grey",)) for number in range(12)]
    calls = count_encodings(monkeypatch, transformers.Idefics3VisionTransformer)
    values = judge.probabilities(IMAGES, [many, QUESTIONS])
    judge.replies(IMAGES, COLOUR)
    assert len(calls) == 4
    assert values[0] == pytest.approx([judge.probabilities([DAY], [[one]])[0][0] for one in many], rel=1e-4)


def test_a_model_that_cannot_go_on_from_its_cache_gets_the_plain_way(folder, monkeypatch):
    """Here rows that are added together lose their positions, which `generate` never notices."""
    forward = transformers.LlamaModel.forward

    def careless(self, *args, **kwargs):
        if len(rows := kwargs["inputs_embeds"]) > 1:
            kwargs["position_ids"] = torch.arange(rows.shape[1])[None]
        return forward(self, *args, **kwargs)

    monkeypatch.setattr(transformers.LlamaModel, "forward", careless)
    judge = loaded(folder("llava"))
    assert not judge.shares_images
    expected = Reference(folder("llava")).value(DAY, QUESTIONS[2])
    assert judge.probabilities([DAY], [QUESTIONS[1:]])[0][1] == pytest.approx(expected, rel=1e-4)


def test_a_template_that_puts_the_image_last_gets_the_plain_way(copied):
    template = copied / "chat_template.jinja"
    template.write_text(template.read_text().replace("message['content']", "message['content'] | reverse"))
    judge = loaded(copied)
    assert not judge.shares_images
    assert judge.probabilities([DAY], [QUESTIONS[2:]]) == [[pytest.approx(Reference(copied).value(DAY, QUESTIONS[2]))]]


def test_bfloat16_keeps_the_shared_way_and_nearly_the_values(folder, monkeypatch):
    expected = loaded(folder("qwen3_vl")).probabilities(IMAGES, [QUESTIONS] * 2)
    monkeypatch.setattr(judge_module, "_dtype", lambda _: torch.bfloat16)
    judge = loaded(folder("qwen3_vl"))
    assert judge.shares_images
    np.testing.assert_allclose(judge.probabilities(IMAGES, [QUESTIONS] * 2), expected, rtol=0.1)


def test_a_reply_counts_only_for_the_longest_answer_that_it_begins_with(folder):
    judge, reference = loaded(folder()), Reference(folder())
    one, twelve, more = (reference.answer(DAY, COLOUR, answer) for answer in ("1", "12", "123"))
    asked = [Question(COLOUR, "12", ("1",)), Question(COLOUR, "1", ("12", "123")), Question(COLOUR, "12", ("123", "1"))]
    expected = [twelve / one, 1 - twelve / one, (twelve - more) / one]
    assert judge.probabilities([DAY], [asked])[0] == pytest.approx(expected, rel=1e-5)


def test_no_sequence_counts_twice_and_tiny_probabilities_keep_their_ratio(folder):
    steps = {(1,): math.log(0.5), (1, 2): math.log(0.5), (3,): -2000.0, (4,): -2000 + math.log(3)}
    assert Choices(frozenset({(1,), (1, 2)})).probability(steps) == pytest.approx(0.5)
    assert Choices(frozenset({(3,)}), frozenset({(4,)})).probability(steps) == pytest.approx(0.25)
    asked = [Question(COLOUR, "red", ("blue",)), Question(f" {COLOUR}\n", " RED", ("blue", "Blue", "blue"))]
    once, repeated = loaded(folder()).probabilities([DAY], [asked])[0]
    assert repeated == pytest.approx(once, rel=1e-4)


def test_sentencepiece_keeps_the_spellings_with_no_space_and_may_not_drop_letters():
    pieces = ["▁", "a", "A", ":", "▁a", "▁A"]
    backend = Tokenizer(models.BPE({piece: at for at, piece in enumerate(pieces)}, [("▁", "a"), ("▁", "A")]))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    processor = type("Processor", (), {"tokenizer": transformers.PreTrainedTokenizerFast(tokenizer_object=backend)})()
    speller = Speller("it", processor, "A:")
    assert speller.spellings("a") == {(1,), (2,), (4,), (5,)}
    assert not speller.spellings("aξ")


@pytest.mark.parametrize("architecture", ["idefics3", "llava", "qwen3_vl"])
def test_the_judge_sees_the_edges_of_any_region(folder, architecture):
    tall, marked = DAY.crop((0, 0, 16, 64)), DAY.crop((0, 0, 16, 64))
    marked.paste("black", (0, 0, 16, 8))
    images = [tall, marked, tall.convert("RGBA"), DAY.crop((0, 0, 1, 1)), DAY.crop((0, 0, 5, 3)).convert("L")]
    values = np.array(loaded(folder(architecture)).probabilities(images, [QUESTIONS[2:]] * 5))[:, 0]
    assert abs(values[0] - values[1]) > 1e-3
    assert values[0] == values[2]
    assert ((values > 0) & (values < 1)).all()


def test_questions_are_checked_without_weights(copied):
    (copied / "model.safetensors").unlink()
    judge = Judge(str(copied))
    for question, message in [
        (Question(COLOUR, "ξένος", ()), "cannot answer 'ξένος'"),
        (Question(COLOUR, "red", ("blue", "red ξένος")), "cannot answer 'red ξένος'"),
        (Question(COLOUR, " ", ()), "cannot answer ' '"),
        (Question(COLOUR, "red", ("blue", "Red ")), "cannot tell the answer 'red' from 'Red '"),
        (Question("Is <image> red?", "Yes", ()), "<image> is a special token"),
        (Question(COLOUR, "red", ("blue<end>",)), "<end> is a special token"),
    ]:
        with pytest.raises(PadtoneError, match=message):
            judge.require_answers([*QUESTIONS, question])
    start = time.process_time()
    judge.require_answers(Question(f"Is {n} < 7?", COLOURS[n % 6], (COLOURS[n % 6 - 1],)) for n in range(100_000))
    assert time.process_time() - start < 2
    with pytest.raises(PadtoneError, match="no complete set of weight files"):
        judge.fetch(ignore)


def test_asking_refuses_special_tokens_and_overlong_questions(folder):
    judge = loaded(folder())
    with pytest.raises(PadtoneError, match="<image> is a special token"):
        judge.replies([DAY], "<image>")
    with pytest.raises(PadtoneError, match="<end> is a special token"):
        judge.probabilities([DAY], [[Question("<end>Assistant:", "Yes", ())]])
    with pytest.raises(PadtoneError, match="it reads at most 512"):
        judge.probabilities([DAY], [[QUESTIONS[0], Question("red " * 600, "Yes", ())]])


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("config.json", '{"model_type": "llama"}', "llama model, which cannot see images"),
        ("config.json", '{"model_type": "siglip"}', "siglip model, which cannot see images"),
        ("config.json", '{"model_type": "own", "auto_map": {}}', "its repository's own code"),
        ("config.json", None, "config.json"),
        ("adapter_config.json", "{}", "has an adapter"),
        ("processor_config.json", None, "processor"),
        ("tokenizer.json", None, "tokenizer"),
        ("chat_template.jinja", None, "no chat template"),
        ("chat_template.jinja", "{% if", "chat template fails"),
        ("chat_template.jinja", "<image>", "leaves the question out"),
        ("chat_template.jinja", "{{ messages[0].content[1].text }}", "cannot read this image"),
        ("chat_template.jinja", "<image>{{ messages[0].content[1].text }}<think>\n", "reasons before it answers"),
    ],
)
def test_a_folder_that_is_no_judge_is_refused_with_the_cause(copied, file, content, message):
    if content is None:
        (copied / file).unlink()
    else:
        (copied / file).write_text(content)
    with pytest.raises(PadtoneError, match=f"^Cannot use copy as a judge: .*{message}"):
        Judge(str(copied))


def test_missing_or_damaged_weights_give_no_values(copied):
    weights = {name: value.clone() for name, value in load_file(copied / "model.safetensors").items()}
    save_file({name: value for name, value in weights.items() if "connector" not in name}, copied / "model.safetensors")
    with pytest.raises(PadtoneError, match="lacks 1 of its weights"):
        loaded(copied)
    save_file({name: value * math.nan for name, value in weights.items()}, copied / "model.safetensors")
    with pytest.raises(PadtoneError, match="NaN"):
        loaded(copied).probabilities([DAY], [QUESTIONS])


def test_the_id_follows_the_files_and_not_their_place(folder, copied):
    judge = loaded(copied)
    source = judge.fetch(ignore)
    assert (source.label, source.id) == ("copy", Judge(str(folder())).fetch(ignore).id)
    assert (judge.weight_bytes, judge.changed_file()) == ((copied / "model.safetensors").stat().st_size, None)
    ids = {source.id}
    for file in (copied / "chat_template.jinja", copied / "processor_config.json"):
        file.write_text(f"{file.read_text()} ")
        ids.add(Judge(str(copied)).fetch(ignore).id)
    assert judge.changed_file() == copied / "chat_template.jinja"
    with pytest.raises(PadtoneError, match="changed while the judge was running"):
        judge.probabilities([DAY], [QUESTIONS])
    ids.add(Judge(str(tiny_judge(copied.with_name("other"), seed=1))).fetch(ignore).id)
    assert len(ids) == 4


def test_only_fetch_downloads_weights_and_a_whole_copy_needs_no_connection(folder, tmp_path, monkeypatch):
    from huggingface_hub import HfApi, hf_hub_download

    with serving({"lab/judge": folder()}, tmp_path, monkeypatch) as server:
        endpoint = f"http://127.0.0.1:{server.server_port}"
        api = HfApi(endpoint=endpoint, token=False)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr("huggingface_hub.list_repo_tree", api.list_repo_tree)
        monkeypatch.setattr("huggingface_hub.snapshot_download", api.snapshot_download)
        monkeypatch.setattr(
            "huggingface_hub.hf_hub_download",
            lambda *args, **options: hf_hub_download(*args, **options, endpoint=endpoint, token=False),
        )
        judge = Judge("lab/judge")
        judge.require_answers(QUESTIONS)
        assert not any("safetensors" in path for _, path in server.requests)
        progress = []
        source = judge.fetch(progress.append)
        assert progress
        assert (source.label, source.id) == ("judge", Judge(str(folder())).fetch(ignore).id)
        server.requests.clear()
        assert Judge("lab/judge").fetch(ignore) == source
        assert server.requests == []
        with pytest.raises(PadtoneError, match="no folder, and no hub id"):
            Judge(str(tmp_path / "absent"))


def test_smolvlm_names_the_colours_from_one_tile():
    judge = loaded(SMALL_JUDGE)
    tiles = []
    with torch.nn.modules.module.register_module_forward_pre_hook(
        lambda layer, inputs: tiles.append(len(inputs[0])) if isinstance(layer, torch.nn.Conv2d) else None
    ):
        ((red,),) = judge.probabilities([DAY], [[Question(COLOUR, "red", ("blue",))]])
        (reply,) = judge.replies([NIGHT], COLOUR)
    assert judge.shares_images
    assert tiles == [1, 1]
    assert red > 0.9
    assert reply.text == "Blue"
    assert reply.probability > 0.5


@pytest.fixture
def torch_home(tmp_path, monkeypatch):
    """Gives the place of AlexNet's weights. Any connection fails."""

    def refuse(*_, **__):
        raise OSError("no network")

    for function in ("getaddrinfo", "create_connection"):
        monkeypatch.setattr(socket, function, refuse)
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    (tmp_path / "hub/checkpoints").mkdir(parents=True)
    return tmp_path / "hub/checkpoints/alexnet-owt-7be5be79.pth"


def test_lpips_is_that_of_torchmetrics(torch_home):
    """The published backbone is on another host, so both get the same random one."""
    from torchmetrics.image.lpip import LearnedPerceptualImagePatchSimilarity
    from torchvision.models import alexnet
    from torchvision.transforms.functional import to_tensor

    torch.manual_seed(0)
    with torch.device("meta"):
        shapes = alexnet().state_dict()
    # LPIPS never runs the classifier, which has most of the bytes.
    weights = {
        name: torch.randn(value.shape) * 0.05 if "features" in name else torch.zeros(()).expand(value.shape)
        for name, value in shapes.items()
    }
    torch.save(weights, torch_home)
    lpips, metric = Lpips(CPU), LearnedPerceptualImagePatchSimilarity("alex", normalize=True)
    boxes = [(0, 0, 64, 64), (0, 0, 31, 64), (20, 40, 22, 41), (0, 40, 64, 50)]
    days, nights = ([image.crop(box) for box in boxes] for image in (DAY, NIGHT))
    sizes = [(64, 64), (31, 64), (31, 31), (64, 31)]
    expected = [
        float(metric(*(to_tensor(image.resize(size, Image.Resampling.BICUBIC))[None] for image in pair)))
        for size, *pair in zip(sizes, days, nights, strict=True)
    ]
    assert min(expected) > 0.01
    assert lpips.distances([*days, DAY], [*nights, DAY]) == pytest.approx([*expected, 0], rel=1e-5)
    with pytest.raises(PadtoneError, match="images of one size"):
        lpips.distances(days[:1], nights[1:2])


@pytest.mark.parametrize(
    ("offline", "damaged", "message"),
    [(True, False, "offline mode is on"), (False, False, "no network"), (False, True, "reading it failed")],
)
def test_lpips_says_where_to_put_the_weights_that_it_lacks(torch_home, monkeypatch, offline, damaged, message):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", offline)
    if damaged:
        torch_home.write_text(json.dumps("no weights"))
    with pytest.raises(PadtoneError, match=message) as raised:
        Lpips(CPU)
    assert f"{torch_home.name} in {torch_home.parent}" in str(raised.value)
