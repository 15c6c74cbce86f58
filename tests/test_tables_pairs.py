"""Pair files give the same rows however they were saved, or an error that names the cause."""

import gzip
import json
from pathlib import Path

import pytest
import xlsxwriter

from jinyi.errors import TableError
from jinyi.tables import Columns, Pair, read_lines, read_pairs, read_rows

PAIRS = [Pair("怎么改密码", "密码如何修改", 1.0), Pair("花呗怎么还", "借呗怎么还", 0.0)]
BODY = "怎么改密码,密码如何修改,1\n花呗怎么还,借呗怎么还,0\n"
CSV = "句子1,句子2,标签\n" + BODY
OBJECTS = [{"label": p.label, "sentence1": p.text1, "sentence2": p.text2} for p in PAIRS]


def save(folder: Path, content: str | bytes, name: str = "pairs.csv") -> Path:
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gbk", "utf-16"])
@pytest.mark.parametrize("delimiter", [",", "\t", ";"])
@pytest.mark.parametrize("text", [CSV, BODY], ids=["header", "bare"])
def test_encodings_and_delimiters(tmp_path: Path, encoding: str, delimiter: str, text: str) -> None:
    content = text.replace(",", delimiter).replace("\n", "\r\n").encode(encoding)
    assert read_pairs(save(tmp_path, content)) == PAIRS
    assert read_pairs(save(tmp_path, gzip.compress(content), "pairs.csv.gz")) == PAIRS


@pytest.mark.parametrize("encoding", ["utf-8", "gbk", "utf-16"])
def test_a_file_longer_than_the_encoding_sample(tmp_path: Path, encoding: str) -> None:
    assert read_pairs(save(tmp_path, (BODY * 5000).encode(encoding))) == PAIRS * 5000


SAME = {
    "title.csv": "相似句对,,\n类型:,导出,\n,,\n" + CSV,
    "empty rows.csv": "\n" + CSV.replace("\n", "\n,,\n\n"),
    "excel hint.csv": "sep=;\n" + BODY.replace(",", ";"),
    "trailing separator.csv": BODY.replace("\n", ",\n"),
    "joined.csv": CSV.replace("\n花", "\n\ufeff句子1,句子2,标签\n花"),
    "words.csv": CSV.replace(",1\n", ",是\n").replace(",0\n", ", FALSE\n"),
    "label first.csv": "1,怎么改密码,密码如何修改\n0,花呗怎么还,借呗怎么还",
    "numbered.csv": "1,怎么改密码,密码如何修改,1\n2,花呗怎么还,借呗怎么还,0",
    "other names.csv": "query,candidate,Label\n" + BODY,
    "all quoted.tsv": '"怎么改密码"\t"密码如何修改"\t1\n"花呗怎么还"\t"借呗怎么还"\t0\n',
    "objects.json": json.dumps(OBJECTS, indent=1),
    "envelope.json": json.dumps({"version": 1, "data": OBJECTS}),
    "array.jsonl": json.dumps(OBJECTS, indent=1),
    "objects.jsonl": "\n".join(map(json.dumps, OBJECTS)),
    "arrays.txt": "\n".join(json.dumps(pair[:3]) for pair in PAIRS),
}


@pytest.mark.parametrize("name", SAME)
def test_layouts(tmp_path: Path, name: str) -> None:
    assert read_pairs(save(tmp_path, SAME[name], name)) == PAIRS


def test_workbook_with_notes_title_and_numbers(tmp_path: Path) -> None:
    with xlsxwriter.Workbook(tmp_path / "pairs.xlsx") as book:
        book.add_worksheet("说明").write_column(0, 0, ["每行一对句子"])
        sheet = book.add_worksheet()
        sheet.write(1, 1, "句对")
        sheet.write_row(3, 1, ["句子1", "句子2", "标签", "类型"])
        sheet.write_row(4, 1, [10086, "移动客服", True, "号码"])
    assert read_pairs(tmp_path / "pairs.xlsx") == [Pair("10086", "移动客服", 1.0, "号码")]


def test_quotes_typed_in_an_unquoted_tsv_stay_text(tmp_path: Path) -> None:
    rows = [
        Pair('"什么时候开通', "何时开通", 1),
        Pair("控制\x1c字符\x00啊", "行\u2028分隔", 0),
        Pair('借款失败"', '"借款失败"了解', 1),
        Pair('"借款失败"', "借不到", 0),
    ]
    text = "".join(f"{a}\t{b}\t{label}\n" for a, b, label, _ in rows)
    assert read_pairs(save(tmp_path, text, "pairs.tsv")) == rows


def test_quotes_written_by_excel_are_removed(tmp_path: Path) -> None:
    text = '"点""管理"""\t"甲,乙"\t1\n"两\n行"\t"制\t表"\t0\n你好\t您好\t1\n'
    assert read_pairs(save(tmp_path, text, "pairs.tsv")) == [
        Pair('点"管理"', "甲,乙", 1),
        Pair("两\n行", "制\t表", 0),
        Pair("你好", "您好", 1),
    ]


def test_columns_by_name_and_number_with_a_scale(tmp_path: Path) -> None:
    path = save(tmp_path, "左;备注;右;评级\n你好;常见;您好;4,5\n")
    assert read_pairs(path, Columns("左", "3", "评级"), (0, 5)) == [Pair("你好", "您好", 0.9)]
    with pytest.raises(TableError, match=r"no column '中'.*'备注'.*--text2-column"):
        read_pairs(path, Columns("左", "中", "评级"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("text1,text2,label\n", "no rows"),
        (CSV + "你好,您好,也许\n", "line 4: the label is '也许'"),
        (CSV + "你好,您好,nan\n", "line 4: the label is 'nan'"),
        (CSV + "你好,您好,4\n", "line 4: .*--label-range"),
        (CSV + "你好,\u3000,1\n", "line 4: text2 is empty"),
        (CSV + '"两\n行",您好,1\n你好,1\n', "line 6: expected 3 columns but found 2"),
        (CSV + "你好,在吗,您好,1\n", "line 4: expected 3 columns but found 4"),
        (BODY + CSV, "line 3: this looks like the header"),
        ("左,右,评级\n" + BODY, "line 1: .*--label-column"),
        ("你好,您好\n再见,拜拜\n", "no labels.*--question-column"),
        (gzip.compress(CSV.encode())[:-9], "damaged gzip"),
        (b"PK\x03\x04 cut short", "not a readable .xlsx"),
        (b"\xd0\xcf\x11\xe0", "old .xls"),
        (b"\x89PNG\r\n\x1a\n\xff\xff\xff", "not UTF-8, GBK or UTF-16"),
        ((BODY * 5000).encode() + BODY.encode("gbk"), "line 10001: the text stops being utf_8"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_errors_name_file_line_and_cause(
    tmp_path: Path, content: str | bytes, message: str
) -> None:
    with pytest.raises(TableError, match=rf"pairs\.csv.*{message}"):
        read_pairs(save(tmp_path, content))


def test_a_missing_file(tmp_path: Path) -> None:
    with pytest.raises(TableError, match=r"Cannot read .*absent\.csv"):
        read_pairs(tmp_path / "absent.csv")


def test_rows_are_untrimmed_and_numbered(tmp_path: Path) -> None:
    path = save(tmp_path, " 北京\tO B-LOC I-LOC\n\n好\tO\n", "ner.tsv")
    assert list(read_rows(path, 2)) == [(1, [" 北京", "O B-LOC I-LOC"]), (3, ["好", "O"])]
    with pytest.raises(TableError, match="line 1: expected 3 columns but found 2"):
        list(read_rows(path, 3))


def test_lines_of_a_list_are_not_split(tmp_path: Path) -> None:
    path = save(tmp_path, '你好,在吗\n\n "花呗; \n'.encode("gbk"), "list.txt")
    assert list(read_lines(path)) == [(1, "你好,在吗"), (3, '"花呗;')]
