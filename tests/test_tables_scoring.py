"""Scoring a file keeps every row, in order, and leaves either a whole result or none."""

import json
from pathlib import Path
from typing import NamedTuple

import pytest
from python_calamine import CalamineWorkbook

from jinyi.errors import TableError, TooLargeError
from jinyi.tables import Summary, score_file, writing


class Result(NamedTuple):
    score: float
    similar: bool
    truncated: bool


def score(pairs: list[tuple[str, str]]) -> list[Result | str]:
    return [
        "too long" if a == "拒绝" else Result(1.0 if a == b else 0.25, a == b, a == "长")
        for a, b in pairs
    ]


def save(folder: Path, text: str, name: str = "in.csv") -> Path:
    (folder / name).write_bytes(text.encode())
    return folder / name


def test_every_row_comes_out_in_order(tmp_path: Path, capsys: pytest.CaptureFixture[str]) -> None:
    text = "id,句子1,句子2\n1,好,好\n2,,好\n3,长,=短\n4,拒绝,好\n5,好\n6,甲,乙,丙\n"
    summary = score_file(save(tmp_path, text), None, score)
    lines = capsys.readouterr().out.splitlines()
    assert [line.split(". ")[0] for line in lines] == [
        "id,句子1,句子2,score,similar,note",
        "1,好,好,1.0,true,",
        "2,,好,,,not scored: text1 is empty",
        "3,长,=短,0.25,false,truncated",
        "4,拒绝,好,,,not scored: too long",
        '5,好,,,,"not scored: expected 3 columns but found 2',
        "6,甲,乙 | 丙,,,not scored: expected 3 columns but found 4",
    ]
    assert summary == Summary(6, 1, 1, 4, summary.first_failure)
    assert "in.csv, line 3: text1 is empty" in str(summary.first_failure)


def test_a_header_of_telling_words_is_not_scored(tmp_path: Path) -> None:
    target = tmp_path / "out.jsonl"
    assert score_file(save(tmp_path, "原句,改写句\n好,好\n"), target, score).rows == 1
    assert json.loads(target.read_bytes())["改写句"] == "好"
    assert (
        score_file(save(tmp_path, "退款咨询,退货咨询\n登录问题,账号问题\n"), target, score).rows
        == 2
    )


def test_two_stray_quotes_do_not_swallow_rows(tmp_path: Path) -> None:
    source = save(tmp_path, '"怎么退款,如何退款\n怎么开票,如何开票\n屏幕是15",屏幕多大\n')
    with pytest.raises(TableError, match=r"line 1: a quote opens .* line 3.*stray quotes"):
        score_file(source, None, score)


def test_rows_stream_in_chunks(tmp_path: Path) -> None:
    source = save(tmp_path, "".join(f"甲{n},乙\n" for n in range(9000)))
    sizes: list[int] = []
    score_file(source, source, score, progress=sizes.append)
    assert sizes == [8192, 808]
    lines = source.read_text("utf-8-sig").splitlines()
    assert lines[0] == "text1,text2,score,similar,note"
    assert lines[1:] == [f"甲{n},乙,0.25,false," for n in range(9000)]


def test_csv_opens_in_excel_without_running_formulas(tmp_path: Path) -> None:
    source = save(tmp_path, "text1,text2,score\n=1+1,@你,-0.5\n")
    score_file(source, tmp_path / "out.csv", score)
    assert (tmp_path / "out.csv").read_bytes().decode() == (
        "\ufefftext1,text2,input_score,score,similar,note\r\n'=1+1,'@你,-0.5,0.25,false,\r\n"
    )


def test_xlsx_keeps_text_and_numbers_apart(tmp_path: Path) -> None:
    row = {"text1": "=1+1", "text2": "007", "n": 3, "order": 123456789012345678}
    score_file(save(tmp_path, json.dumps(row), "in.jsonl"), tmp_path / "out.xlsx", score)
    with CalamineWorkbook.from_path(tmp_path / "out.xlsx") as book:
        cells = book.get_sheet_by_index(0, load_merged_cells=False).to_python()[1]
    assert cells == ["=1+1", "007", 3, "123456789012345678", 0.25, False, ""]


def test_json_keeps_values_late_keys_and_broken_lines(tmp_path: Path) -> None:
    text = '{"text1":"好","text2":"好"}\n{"text1":\n{"text1":"甲","text2":"乙","tags":[1]}\n'
    score_file(save(tmp_path, text, "in.jsonl"), tmp_path / "out.json", score)
    rows = json.loads((tmp_path / "out.json").read_bytes())
    assert [(row["text1"], row["tags"], row["score"]) for row in rows] == [
        ("好", None, 1.0),
        ('{"text1":', None, None),
        ("甲", [1], 0.25),
    ]
    assert rows[1]["note"].startswith("not scored: the JSON is not valid")


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx", "out.jsonl.gz"])
def test_an_interrupted_run_leaves_the_old_file(tmp_path: Path, name: str) -> None:
    def interrupt(pairs: list[tuple[str, str]]) -> list[Result]:
        raise KeyboardInterrupt

    source, target = save(tmp_path, "甲,乙\n"), save(tmp_path, "old", name)
    with pytest.raises(KeyboardInterrupt):
        score_file(source, target, interrupt)
    assert target.read_bytes() == b"old"
    assert set(tmp_path.iterdir()) == {source, target}


def test_excels_row_limit(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(writing, "_EXCEL_ROWS", 3)
    with pytest.raises(TooLargeError, match=r"limit of 3 rows\. Write a \.csv"):
        score_file(save(tmp_path, "甲,乙\n" * 3), tmp_path / "out.xlsx", score)


@pytest.mark.parametrize(
    ("name", "message"), [("out.doc", "end its name in"), ("absent/out.csv", "No such file")]
)
def test_a_target_that_cannot_be_written(tmp_path: Path, name: str, message: str) -> None:
    with pytest.raises(TableError, match=message):
        score_file(save(tmp_path, "甲,乙\n"), tmp_path / name, score)
