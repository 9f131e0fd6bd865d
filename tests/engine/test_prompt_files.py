import csv
import datetime
import io
import json
import random
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from padtone_engine.core.errors import PadtoneError
from padtone_engine.core.resources import RESOURCES
from padtone_engine.prompts.files import (
    MAX_FILE_BYTES,
    MAX_PROMPTS,
    AmbiguousColumnError,
    Prompt,
    nested,
    read_prompts,
    workbook,
)
from padtone_engine.prompts.sets import PROMPT_SETS
from tests.support.prompt_files import book, edited, noted, short, texts

PETS = ["a cat", "a dog"]


@pytest.mark.parametrize(
    ("suffix", "content"),
    [
        ("txt", "a cat\na dog\n"),
        ("TXT", "\ufeff  a cat \r\n\r\n\t\r\na dog"),
        ("txt", "a cat\ra dog\r"),
        ("txt", "```text\na cat\na dog\n```\n"),
        ("txt", "Prompts:\na cat\na dog"),
        ("txt", "id\tPrompt\n1\ta cat\n2\ta dog"),
        ("txt", "id,prompt\n1,a cat\n2,a dog"),
        ("csv", "a cat\na dog"),
        ("csv", "prompt\na cat\na dog"),
        ("csv", '"Prompt"\n"a cat"\n"a dog"'),
        ("csv", "My study\nprompt\na cat\na dog"),
        ("csv", "Prompts\n\nprompt\na cat\na dog"),
        ("csv", "\ufeffID;PROMPT\r\n1;a cat\r\n;\r\n2;a dog\r\n3;\r\n"),
        ("csv", "sep=;\nid;prompt\n1;a cat\n2;a dog"),
        ("csv", "id|prompt\n1|a cat\n2|a dog"),
        ("csv", "id\tprompt\n1\ta cat\n2\ta dog"),
        ("csv", "Prompts,\n,\nid,text\n1,a cat\n2,a dog"),
        ("csv", "Prompts\nid;caption\n1;a cat\n2;a dog"),
        ("csv", "Prompts, second draft\n\nid,prompt\n1,a cat\n2,a dog"),
        ("csv", "Prompts, second draft\n\nid;prompt\n1;a cat\n2;a dog"),
        ("csv", "Author,Me\nDate,2024\nid,prompt\n1,a cat\n2,a dog"),
        ("csv", "Description,Pets\nid,prompt\n1,a cat\n2,a dog"),
        ("csv", ",prompt\n0,a cat\n1,a dog"),
        ("csv", 'id, prompt, seed\n1, "a cat", 3\n2, a dog, 4'),
        ("csv", "prompt,seed\na cat,1,\na dog,2,"),
        ("csv", "prompt,seed\na cat\na dog,2"),
        ("csv", "prompt_id,negative_prompt,promptText\n1,blur,a cat\n2,blur,a dog"),
        ("csv", "text,prompt\nx,a cat\ny,a dog"),
        ("csv", "caption,kind\na cat,Text\na dog,prompt"),
        ("csv", "id,prompt\n1,a cat\n\ufeffid,prompt\n2,a dog"),
        ("csv", "id,prompt\n\n1,a cat\nID,Prompt\n2,a dog"),
        ("csv", "kind,caption\r\r\nText,a cat\r\r\nText,a dog\r\r\n"),
        ("csv", "Prompts\n\ncaption\na cat\na dog"),
        ("csv", "Prompts\nprompt\na cat\na dog"),
        ("csv", "Description,Pets\n\nid,text\n1,a cat\n2,a dog"),
        ("tsv", 'prompt\na cat\n""\na dog'),
        ("txt", "My study\n\nid,prompt\n1,a cat\n2,a dog"),
        ("txt", "\tprompt\n0\ta cat\n1\ta dog"),
        ("txt", "| id | prompt |\n|---|:---|\n| 1 | a cat |\n| 2 | a dog |"),
        ("tsv", '"id"\t"prompt"\n"1"\t"a cat"\n"2"\t"a dog"'),
        ("json", '["a cat", "", null, " a dog "]'),
        ("json", '\ufeff[{"id": 1, "Prompt": "a cat"}, {"PROMPT": "a dog"}, {"prompt": null}, {}]'),
        ("json", '{"name": "pets", "description": "two pets", "prompts": ["a cat", "a dog"]}'),
        ("json", '{"description": "two pets", "data": {"items": [{"text": "a cat"}, {"text": "a dog"}]}}'),
        ("json", '{"data": ["a cat", "a dog"]}'),
        ("json", '{"prompts": ["a cat", "a dog"], "negative_prompts": ["blur", "noise"]}'),
        ("json", '{"7": "a cat", "3": "a dog"}'),
        ("json", '{"001": {"id": "x", "prompt": "a cat"}, "002": {"id": "y", "prompt": "a dog"}}'),
        ("json", '{"cat": {"prompt": "a cat"}, "dog": {"prompt": "a dog"}}'),
        ("json", '{"images": [{"file": "x.png"}], "annotations": [{"caption": "a cat"}, {"caption": "a dog"}]}'),
        ("json", '[{"input": {"prompt": "a cat"}}, {"input": {"prompt": "a dog"}}]'),
        ("json", '[["id", "prompt"], [1, "a cat"], [2, "a dog"]]'),
        ("json", '{"columns": ["id", "prompt"], "index": [0, 1], "data": [[1, "a cat"], [2, "a dog"]]}'),
        ("json", '{"id": {"0": 5, "1": 6}, "prompt": {"0": "a cat", "1": "a dog"}}'),
        ("json", '[{"prompt": 0, "text": "a cat"}, {"prompt": 1, "text": "a dog"}]'),
        ("json", '{"prompt": "a cat"}\n{"prompt": "a dog"}'),
        ("jsonl", '{"include": [{"class": "x"}], "prompt": "a cat"}\r\n\r\n{"prompt": "a dog"}\r\n'),
        ("ndjson", '"a cat"\n"a dog"'),
        ("xlsx", book(s=[["a cat"], ["a dog"]])),
        ("xlsx", book(s=[["Prompts"], [], [None, "ID", " Prompt "], [None, 1, "a cat"], [], [None, 2, "a dog"]])),
        ("xlsx", book(notes=[["Made in May"]], empty=[], s=[["prompt"], ["a cat"], ["a dog"]], hidden=[["prompt"]])),
        ("xlsx", book(s=[["prompt", "made"], ["a cat", datetime.date(2024, 1, 2)], ["a dog", "=B2"]])),
        ("xlsx", edited(book(s=[["prompt"], ["a cat"], ["a dog"]]), b'ref="A1:A3"', b'ref="A1"')),
    ],
    ids=short,
)
def test_variants_read_like_a_clean_file(save, suffix, content):
    assert texts(save(suffix, content)) == PETS


@pytest.mark.parametrize(
    ("suffix", "content", "expected"),
    [
        ("txt", 'a cat, asleep\n"stop"\n# 1\n=1+1\n=1+1', ["a cat, asleep", '"stop"', "# 1", "=1+1", "=1+1"]),
        ("txt", "text\nprompt\nx\u2028y", ["text", "prompt", "x\u2028y"]),
        ("csv", 'prompt\na cat, asleep\n"a dog, awake"\n007', ["a cat, asleep", "a dog, awake", "007"]),
        ("csv", "prompt\na cat, asleep\na dog, awake", ["a cat, asleep", "a dog, awake"]),
        ("csv", "id;prompt\n1;red, green, blue\n2;NA", ["red, green, blue", "NA"]),
        ("csv", 'id,prompt\n1,"say ""hi"",\r\ntwice"\n2,a 12" disc', ['say "hi",\ntwice', 'a 12" disc']),
        ("tsv", 'Prompt\tNote\n"H I" in paint\t\nsay "hi"\t\n"a, b"\t', ['"H I" in paint', 'say "hi"', '"a, b"']),
        ("tsv", 'prompt\tid\n"stop"\t1', ['"stop"']),
        ("tsv", 'prompt\tid\n"open\t1\na disc, 12"\t2', ['"open', 'a disc, 12"']),
        ("tsv", 'prompt\n"H I" in paint\nred, green', ['"H I" in paint', "red, green"]),
        ("tsv", 'prompt\tid\n"""H I"" in paint"\t1', ['"H I" in paint']),
        ("tsv", 'prompt\tid\n"red, green"\t1', ["red, green"]),
        ("tsv", 'prompt\tid\n"two\nlines"\t1', ["two\nlines"]),
        ("csv", "text\nText\ntotal\ntotal eclipse", ["Text", "total", "total eclipse"]),
        ("txt", '{"scene": "a cat"}\n[red] cat', ['{"scene": "a cat"}', "[red] cat"]),
        ("json", '[{"prompt": 1.50}, {"prompt": "=1+1"}]', ["1.50", "=1+1"]),
        ("jsonl", '{"prompt": "x\u2028y", "tags": ["a", "b"]}', ["x\u2028y"]),
        ("xlsx", book(s=[["prompt"], ["=1+1"], [42], [2.5], ["007"]]), ["=1+1", "42", "2.5", "007"]),
        ("xlsx", edited(book(s=[["prompt"], ["=B2"]]), rb"><f>B2</f><v ?/>", b' t="str"><f>B2</f><v>x</v>'), ["x"]),
    ],
    ids=short,
)
def test_text_stays_as_typed(save, suffix, content, expected):
    assert texts(save(suffix, content)) == expected


@pytest.mark.parametrize(
    ("suffix", "content"),
    [
        ("csv", "Category,Prompt\nx,a cat\ny,a dog"),
        ("tsv", "Prompt\tCategory\tChallenge\na cat\tAnimals\tx\na dog\tAnimals\ty"),
        ("jsonl", '{"tag": "x", "prompt": "a cat"}\n{"tag": "y", "prompt": "a dog"}'),
        ("json", '{"x": ["a cat"], "y": ["a dog"]}'),
        ("json", '{"prompts": {"x": [{"text": "a cat"}], "y": [{"text": "a dog"}]}}'),
        ("json", '[{"category": "x", "prompts": ["a cat"]}, {"category": "y", "prompts": ["a dog"]}]'),
        ("json", '{"prompt": ["a cat", "a dog"], "category": ["x", "y"]}'),
        ("json", '{"prompt": {"0": "a cat", "1": "a dog"}, "category": {"0": "x", "1": "y"}}'),
        ("xlsx", book(s=[["prompt", "CATEGORY"], ["a cat", "x"], ["a dog", "y"]])),
    ],
    ids=short,
)
def test_categories(save, suffix, content):
    found = read_prompts(save(suffix, content))
    assert [(one.prompt, one.category) for one in found] == [("a cat", "x"), ("a dog", "y")]


@pytest.mark.parametrize(
    ("suffix", "content", "candidates", "choice"),
    [
        ("csv", "id,idea\n1,a cat\n2,a dog", ("idea",), "IDEA"),
        ("csv", "id,idea\n1,a cat\n2,a dog", ("idea",), "2"),
        ("csv", "Pets\n\nn;idea\n1;a cat\n2;a dog", ("idea", "2"), "idea"),
        ("csv", "idea\na cat\na dog", ("idea", "1"), "idea"),
        ("csv", "Prompts\nn,idea\n1,a cat\n2,a dog", ("Prompts", "idea", "2"), "idea"),
        ("csv", "1,a cat\n2,a dog", ("2",), "2"),
        ("csv", "a cat,Text\na dog,Colors", ("1", "2"), "1"),
        ("csv", "prompt_en,prompt_de\na cat,Katze\na dog,Hund", ("prompt_en", "prompt_de"), "Prompt_EN"),
        ("csv", "prompt,Prompt\nx,a cat\ny,a dog", ("1", "2"), "2"),
        ("txt", "1\ta cat\n2\ta dog", ("2",), "2"),
        ("json", '[{"id": "x", "idea": "a cat"}, {"id": "y", "idea": "a dog"}]', ("id", "idea"), "Idea"),
        ("json", '[[1, "a cat"], [2, "a dog"]]', ("2",), "2"),
        ("json", '{"name": "pets", "idea": "x", "all": ["a cat", "a dog"]}', ("name", "idea", "all"), "all"),
        ("json", '{"ids": ["x", "y"], "items": ["a cat", "a dog"]}', ("*", "ids", "items"), "items"),
        ("json", '{"description": "my pets", "items": ["a cat", "a dog"]}', ("description", "items"), "items"),
        ("json", '{"prompt": "x", "all": [{"text": "a cat"}, {"text": "a dog"}]}', ("prompt", "all.text"), "text"),
        (
            "jsonl",
            '{"a": {"text": "a cat"}, "b": {"text": "x"}}\n{"a": {"text": "a dog"}, "b": {"text": "y"}}',
            ("a.text", "b.text"),
            "a.text",
        ),
        ("xlsx", book(A=[["text"], ["x"]], B=[["prompt"], ["a cat"], ["a dog"]]), ("A!text", "B!prompt"), "b!PROMPT"),
    ],
    ids=short,
)
def test_an_ambiguous_file_names_its_candidates(save, suffix, content, candidates, choice):
    path = save(suffix, content)
    with pytest.raises(AmbiguousColumnError) as caught:
        read_prompts(path)
    assert caught.value.candidates == candidates
    for candidate in candidates:
        assert repr(candidate) in str(caught.value)
        assert read_prompts(path, candidate)
    assert texts(path, choice) == PETS


@pytest.mark.parametrize(
    ("suffix", "content"),
    [("csv", "id,prompt\n1,a cat"), ("json", '[{"prompt": "a cat"}]'), ("xlsx", book(s=[["prompt"], ["a cat"]]))],
    ids=short,
)
def test_a_missing_column_names_those_that_exist(save, suffix, content):
    with pytest.raises(AmbiguousColumnError, match="'idea'") as caught:
        read_prompts(save(suffix, content), "idea")
    assert caught.value.candidates == ("prompt",)


@pytest.mark.parametrize(
    ("suffix", "content", "message"),
    [
        ("xls", "a cat", r"\.xlsx"),
        *[(suffix, " \n", "no prompts") for suffix in ("txt", "csv", "tsv", "json", "jsonl")],
        ("csv", "id,prompt\n", "no prompts"),
        ("json", "[]", "no prompts"),
        ("xlsx", book(s=[]), "no prompts"),
        *[("txt", "a café".encode(name), "Save it as UTF-8") for name in ("cp1252", "utf-16")],
        ("txt", "a cat".encode("utf-16-le"), "Save it as UTF-8"),
        ("csv", "id,prompt\n1,a dog\n2,a cat, asleep", "Line 3 has 3 cells"),
        ("csv", "prompt,category\na dog,x\na cat,asleep,", "Line 3 has 3 cells"),
        ("csv", "prompt,category,seed\na dog,x,1\na cat, asleep", "Line 3 may go on"),
        ("csv", "prompt,\na dog,\na cat, asleep", "Line 3 may go on"),
        ("csv", "id,prompt\n1,a dog\nprompt,id\na cat,2", "header at line 3 differs"),
        ("txt", '--prompt "a green kite" --steps 20\n--prompt "a cat" --steps 9', "Line 1 holds command-line options"),
        ("txt", 'a cat\n--seed 3 --prompt="a green kite"', "Line 2 holds .* AUTOMATIC1111"),
        ("txt", '{"id": 1, "prompt": "a cat"}', r"Line 1 is JSON.* \.json"),
        ("txt", '[\n  "a cat",\n  "a dog"\n]', "Line 1 is JSON"),
        ("json", '{"cat": {"prompt": "a cat"}, "dog": {"promt": "a dog"}}', "at dog has no"),
        ("csv", "id,prompt\n1,a dog\na cat", "Line 3 has 1 cell"),
        ("csv", "a cat, asleep\na dog", r"\.txt"),
        ("csv", 'id,prompt\n1,"a cat\n2,a dog', "Line 2 has a quote"),
        ("csv", 'id,prompt\n1,"H I" in paint', "Line 2 has a quote"),
        ("csv", "prompt\n" + "x" * 200_000, "Line 2 .* too long"),
        ("txt", "a cat\n\n" + "x" * 10_001, "line 3.* limit is 10,000"),
        ("json", '["a cat", "\\ud800"]', r"\[1\].* not valid Unicode"),
        ("json", '["a cat",\n]', "Invalid JSON at line 2"),
        ("json", '{"prompt": "a cat", "prompt": "a dog"}', "twice"),
        ("json", '[{"prompt": true}]', "not text"),
        ("json", '["a cat", {"prompt": "a dog"}]', r"\[0\] is not an object"),
        ("json", "[" * 100_000, "nesting"),
        ("json", "[" * 50 + "]" * 50, "nesting"),
        ("jsonl", '{"prompt": "a cat"}\n\n{"promt": "a dog"}', "line 3 has no 'prompt'"),
        ("xlsx", "prompt\na cat", "no workbook"),
        ("xlsx", edited(book(s=[["prompt"], ["a cat"]]), b"</sheetData>", b""), "damaged"),
        ("xlsx", book(s=[["prompt"], [datetime.date(2024, 1, 2)]]), "row 2 .* a date"),
        ("xlsx", book(s=[["prompt"], ["#NAME?"]]), "row 2 .* #NAME"),
        ("xlsx", book(s=[["prompt"], ["=B2&C2"]]), "row 2 .* no saved result"),
    ],
    ids=short,
)
def test_errors_name_the_file_and_the_cause(save, suffix, content, message):
    with pytest.raises(PadtoneError, match=rf"^list\.{suffix}: .*{message}"):
        read_prompts(save(suffix, content))


@pytest.mark.parametrize(
    ("foot", "named"),
    [
        ("\nTotal: 2,", "line 5 ('Total: 2')"),
        ("Total,2", "line 4 ('Total 2')"),
        (",\nGrand total: 2 prompts", "line 5 ('Grand total: 2 prompts')"),
        ("\nExported on 2 May,\nPage 1 of 1,", "line 5 ('Exported on 2 May') and 1 more"),
        ("\nGesamt: 2,\nTotal,2", "line 5 ('Gesamt: 2') and 1 more"),
    ],
)
def test_a_foot_is_left_out_and_named(save, foot, named):
    path = save("csv", f"prompt,category\na red boat,x\na blue car,y\n{foot}\n")
    note = f"Left out, since it is a total or remark below the table: {named}."
    assert noted(path) == (["a red boat", "a blue car"], [note])


@pytest.mark.parametrize(
    "rows",
    ["cat,x\n\nowl,y", "cat,x\nowl,", "cat,\n\nowl,", "cat,x\n\nan owl,", "cat,x\n\nowl,\nant,\nbee,\nfox,"],
)
def test_last_rows_that_are_prompts_stay(save, rows):
    expected = [line.split(",")[0] for line in rows.split("\n") if line]
    assert noted(save("csv", f"prompt,category\n{rows}")) == (expected, [])


@pytest.mark.parametrize("above", ["", "0,a cat,x\n"])
def test_a_row_with_the_right_number_of_cells_is_read(save, above):
    path = save("csv", f"id,prompt,category\n{above}1,a red boat at night, simple")
    assert read_prompts(path)[-1] == Prompt(prompt="a red boat at night", category="simple", id="1")
    assert noted(path)[1][-1].startswith("A prompt without quotes ends at its comma: line ")


def test_a_headerless_prompt_is_not_cut_at_its_comma(save):
    with pytest.raises(PadtoneError, match="Line 1 may go on"):
        read_prompts(save("csv", "cat, asleep\ndog"), "1")


@pytest.mark.parametrize(
    ("suffix", "content", "column", "notes"),
    [
        ("csv", "prompt,category,empty\na cat,x,\n\na dog,y,", None, []),
        ("json", '[{"prompt": "a cat", "tag": "x"}, {"prompt": "a dog", "tag": "y"}]', None, []),
        ("tsv", "Prompt\tCategory\tChallenge\na cat\tp\tx\na dog\tq\ty", None, []),
        ("csv", "1,a cat,x\n2,a dog,y", "2", []),
        (
            "json",
            '{"a": {"seed": 1}, "all": [{"prompt": "a cat"}, {"prompt": "a dog"}]}',
            None,
            ["Unused keys: 'a.seed'."],
        ),
        (
            "xlsx",
            book(s=[["prompt", "seed"], ["a cat", 1], ["a dog", 2], ["Total", 3]], more=[["an owl"]]),
            None,
            [
                "Unused sheets: 'more'.",
                "Left out, since it is a total or remark below the table: row 4 of sheet 's' ('Total 3').",
            ],
        ),
        ("csv", "Pets\nprompt\na cat\na dog", None, ["Left out, since it is above the header: line 1 ('Pets')."]),
        ("csv", "prompt,tag\na cat,x\n,y\na dog,x", None, ["Left out, since its prompt is empty: line 3."]),
        ("json", '["a cat", null, " ", "a dog"]', None, ["Left out, since its prompt is empty: [1] and 1 more."]),
    ],
    ids=short,
)
def test_what_is_not_used_is_named(save, suffix, content, column, notes):
    assert noted(save(suffix, content), column) == (PETS, notes)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("a dog --ar 16:9", "Options"),
        ("a dog <lora:ink:0.8>", "markup"),
        ("2. a dog", "numbers"),
        ("- a dog", "bullets"),
        ('"a dog",', "quotes"),
        ("# Dogs", "heading"),
        ("Negative prompt: blur", "remark"),
        ("Total: 1", "total"),
        ("a\xa0dog", "no-break space"),
    ],
)
def test_text_that_may_be_no_part_of_a_prompt_stays_with_a_note(save, line, cause):
    prompts, (note,) = noted(save("txt", f"a cat -- asleep\n{line}"))
    assert prompts == ["a cat -- asleep", line]
    assert cause in note
    assert note.endswith(f": line 2 ({line!r}).")


def test_notes_stay_short_and_printable(save):
    names = ",".join(f"{index}\x1b{'x' * 500}" for index in range(200))
    _, notes = noted(save("csv", f"prompt,{names}\n" + ("a cat" + ",1" * 200 + "\n") * 50))
    assert [note.partition(" ")[0] for note in notes] == ["Unused", "Renamed"]
    assert all(note.endswith(" and 80 more.") and note.isprintable() and len(note) < 3000 for note in notes)


@pytest.mark.parametrize("name", PROMPT_SETS)
def test_the_shipped_sets_have_no_notes(name):
    assert noted(PROMPT_SETS[name])[1] == []


def test_a_path_that_is_no_file(tmp_path):
    with pytest.raises(PadtoneError, match="Cannot read"):
        read_prompts(tmp_path / "list.txt")
    (tmp_path / "list.txt").mkdir()
    with pytest.raises(PadtoneError, match="not a file"):
        read_prompts(tmp_path / "list.txt")


def test_the_limit_on_prompts(save):
    assert len(read_prompts(save("txt", "a cat\n" * MAX_PROMPTS))) == MAX_PROMPTS
    for suffix in ("txt", "jsonl"):
        with pytest.raises(PadtoneError, match="100,000 prompts"):
            read_prompts(save(suffix, '"a cat"\n' * (MAX_PROMPTS + 1)))


def test_the_limit_on_bytes(save):
    path = save("txt", "")
    with path.open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(PadtoneError, match="32,000,000 bytes"):
        read_prompts(path)


@pytest.mark.parametrize(
    ("module", "limit"), [(workbook, "MAX_UNPACKED_BYTES"), (workbook, "MAX_VALUES"), (nested, "MAX_VALUES")]
)
def test_the_limits_on_what_a_file_expands_to(save, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 2)
    path = save("xlsx", book(s=[["prompt"], *zip(PETS)])) if module is workbook else save("json", json.dumps(PETS))
    with pytest.raises(PadtoneError, match="limit of 2 "):
        read_prompts(path)


PROMPTS = st.lists(st.text("ab1 ,;|\"'\t\n=#é猫", max_size=12).map(str.strip).filter(bool), min_size=1, max_size=6)


@settings(max_examples=150, derandomize=True)
@given(PROMPTS, st.sampled_from(",;\t"), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), st.booleans(), st.data())
def test_tables_round_trip(tmp_path_factory, prompts, delimiter, quoting, has_title, data):
    names = data.draw(st.permutations(["id", "Prompt", "category"]))
    text = io.StringIO("")
    text.write("\ufeffMy study\r\n\r\n" * has_title)
    writer = csv.DictWriter(text, names, delimiter=delimiter, quoting=quoting)
    writer.writeheader()
    writer.writerows({"id": index, "Prompt": prompt, "category": "x"} for index, prompt in enumerate(prompts))
    path = tmp_path_factory.getbasetemp() / ("round.tsv" if delimiter == "\t" else "round.csv")
    path.write_bytes(text.getvalue().encode())
    assert read_prompts(path) == [Prompt(prompt=prompt, category="x", id=at) for at, prompt in enumerate(prompts)]


@pytest.mark.parametrize("seed", range(3))
def test_a_table_with_titles_gaps_and_a_foot_gives_the_rows_that_were_written(save, seed):
    draw = random.Random(seed)
    words = ["a red boat", "bond", "Two dogs", "a café, at night", 'say "hi"', "42", "total eclipse", "a\nb", "a; b"]
    for _ in range(100):
        name, others = draw.choice(["prompt", "Caption"]), draw.sample(["id", "seed", "Category"], draw.randint(1, 3))
        names = draw.sample([name, *others], len(others) + 1)
        rows = [
            {name: draw.choice(words), "id": index, "seed": 7, "Category": draw.choice(["Animals", "Style"])}
            for index in range(draw.randint(2, 6))
        ]
        titles = draw.choice([[], [["My study"]], [["Prompts"], []], [["Author", "Me"], []]])
        foot = draw.choice([[], [["Total", 2]], [[], ["Checked in May"]]])
        body = [[row[name] for name in names] for row in rows]
        text, delimiter, end = io.StringIO(), draw.choice(",;\t|"), draw.choice(["\n", "\r\n", "\r\r\n"])
        csv.writer(text, delimiter=delimiter, lineterminator=end).writerows([*titles, names, *body, *foot])
        found = read_prompts(save("csv", text.getvalue()), None, notes := [])
        assert found == [Prompt(prompt=row[name], **{other.lower(): row[other] for other in others}) for row in rows]
        assert len(notes) == bool(titles) + bool(foot)


@settings(max_examples=30, derandomize=True)
@given(PROMPTS)
def test_json_round_trips(tmp_path_factory, prompts):
    records = [{"id": index, "prompt": prompt} for index, prompt in enumerate(prompts)]
    path = tmp_path_factory.getbasetemp() / "round.json"
    for documents in ([prompts], [records], [{"data": records}], [dict(enumerate(records))], records):
        path.write_text("\n".join(map(json.dumps, documents)))
        assert texts(path) == prompts


def test_the_shipped_set():
    prompts = read_prompts(RESOURCES / "prompts" / "padtone-500.csv")
    counts = dict.fromkeys(["Simple Detail", "Style and Format"], 100) | dict.fromkeys(
        ["Fine-grained Detail", "Imagination", "Complex", "Linguistic Structures", "Perspective", "Quantity"], 50
    )
    assert len({prompt.prompt.casefold() for prompt in prompts}) == len(prompts) == 500
    for first in range(10, 501, 10):
        expected = {name: count * first // 500 for name, count in counts.items()}
        assert Counter(prompt.category for prompt in prompts[:first]) == expected
    assert all(25 <= len(prompt.prompt.split()) <= 60 for prompt in prompts if prompt.category == "Complex")


def test_one_key_of_a_flat_object_can_be_chosen(save):
    assert texts(save("json", '{"name": "pets", "idea": "a cat"}'), "idea") == ["a cat"]
