import csv
import io
import json
import socket
import subprocess
import sys

import pytest

from jinyi.settings import Settings
from support import write_pairs


def test_help_loads_nothing_heavy():
    code = "import sys, jinyi.cli; print({'numpy', 'pydantic', 'fastapi'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_compare(jinyi, matcher):
    assert json.loads(jinyi("compare", "怎么改密码", "密码如何修改", "--device", "cpu")) == {
        "score": matcher.score("怎么改密码", "密码如何修改"),
        "similar": True,
        "truncated": False,
    }


def test_score_marks_a_row_that_it_cannot_score_and_keeps_the_rest_in_place(jinyi, tmp_path):
    rows = [("id", "text1", "text2"), (7, "退款", "退款"), (8, "\u200b", "好"), (9, "退款", "天气")]
    scored = list(
        csv.DictReader(io.StringIO(jinyi("score", write_pairs(tmp_path / "a.tsv", rows))))
    )
    assert [row["id"] for row in scored] == ["7", "8", "9"]
    assert float(scored[0]["score"]) == 1
    assert (scored[1]["score"], "text1 is empty" in scored[1]["note"]) == ("", True)
    assert float(scored[2]["score"]) < 0.5


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["compare", " ", "好"], "text1 is empty"),
        (["compare", "a", "b", "--model", "nowhere"], "nowhere is not a bundle"),
        (["serve", "--api-key", ""], "--api-key .*the key is empty"),
        (["serve", "--port", "70000"], r"--port \(JINYI_PORT\)"),
    ],
)
def test_a_failure_is_one_line(jinyi, arguments, cause):
    with pytest.raises(SystemExit, match=f"^error: {cause}"):
        jinyi(*arguments)


def test_every_command_takes_its_model_from_the_variable(jinyi, monkeypatch):
    monkeypatch.setenv("JINYI_MODEL", "shop,other")
    with pytest.raises(SystemExit, match="shop is not a bundle"):
        jinyi("compare", "a", "b")


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        command = [sys.executable, "-m", "jinyi", "serve", "--port", str(taken.getsockname()[1])]
        result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert result.stderr.startswith("error: cannot listen on 127.0.0.1")


def test_training_without_its_extra_gives_the_remedy(pairs_file, tmp_path):
    code = "import sys; sys.modules['transformers'] = None; from jinyi.cli import main; main()"
    command = [sys.executable, "-c", code, "train", pairs_file, "-o", tmp_path / "out"]
    assert (
        'pip install ".[train]"' in subprocess.run(command, capture_output=True, text=True).stderr
    )


def test_a_flag_beats_a_variable(monkeypatch):
    monkeypatch.setenv("JINYI_MODEL", "a,b")
    monkeypatch.setenv("JINYI_MAX_PAIRS", "5")
    assert (Settings().model, Settings().host) == (["a", "b"], "127.0.0.1")
    settings = Settings(_cli_parse_args=["--model", "c", "--model", "d"])
    assert (settings.model, settings.max_pairs) == (["c", "d"], 5)
