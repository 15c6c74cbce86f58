"""FAQ tables in each shape, uploads that must be refused, and export."""

import gzip
import io
import json
from pathlib import Path

import pytest
import xlsxwriter

from jinyi.errors import TableError, TooLargeError
from jinyi.tables import Columns, FaqRow, is_faq, read_faq, write_faq

FAQ = [FaqRow(None, ["改密码", "换密码", "重设密码"], "去设置"), FaqRow(None, ["包邮吗"], "包邮")]
ROWS = "改密码,去设置\n换密码,去设置\n包邮吗,包邮\n重设密码,去设置\n"
ENTRIES = [{"questions": row.questions, "answer": row.answer} for row in FAQ]


def upload(content: str | bytes, name: str = "faq.csv", **columns: str) -> list[FaqRow]:
    data = content.encode() if isinstance(content, str) else content
    return read_faq(io.BytesIO(data), Columns(**columns), name=name, max_bytes=1_000_000)


def workbook(*sheets: dict[tuple[int, int], str]) -> bytes:
    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream, {"in_memory": True}) as book:
        for cells in sheets:
            sheet = book.add_worksheet()
            for (row, column), text in cells.items():
                sheet.write(row, column, text)
    return stream.getvalue()


SHAPES = {
    "bare.csv": ROWS,
    "header.csv": "常见问题汇总\n*问题（必填）,答案\n" + ROWS,
    "intents.csv": "text,label\n" + ROWS,
    "repeated.csv": "标准问,相似问,答案\n改密码,换密码,去设置\n改密码,重设密码,\n包邮吗,,包邮",
    "merged standard.csv": "标准问,相似问,答案\n改密码,换密码,去设置\n,重设密码,\n包邮吗,,包邮\n",
    "columns.csv": "分类,标准问,相似问1,相似问2,答案\n账号,改密码,换密码,重设密码,去设置\n"
    "物流,包邮吗,,,包邮",
    "running on.csv": "问题,答案,相似问\n改密码,去设置,换密码,重设密码\n包邮吗,包邮\n",
    "lines.csv": '标准问,相似问,答案\n改密码,"换密码\r\n重设密码",去设置\n包邮吗,,包邮\n',
    "semicolons.csv": "标准问,相似问,答案\n改密码,换密码；重设密码,去设置\n包邮吗,,包邮\n",
    "hashes.csv": "question,answer\n改密码##换密码##重设密码,去设置\n包邮吗,包邮\n",
    "bars.tsv": "answer\tquestions\n去设置\t改密码|换密码|重设密码|改密码\n包邮\t包邮吗\n",
    "entries.json": json.dumps({"entries": ENTRIES}),
    "list.json": json.dumps(ENTRIES, indent=2),
    "objects.jsonl": "\n".join(map(json.dumps, ENTRIES)),
    "arrays.jsonl": "\n".join(json.dumps(line.split(",")) for line in ROWS.split()),
}


@pytest.mark.parametrize("name", SHAPES)
def test_shapes(tmp_path: Path, name: str) -> None:
    assert upload(SHAPES[name], name) == FAQ
    assert upload(gzip.compress(SHAPES[name].encode("gbk")), "upload") == FAQ
    (tmp_path / name).write_bytes(SHAPES[name].encode())
    assert is_faq(tmp_path / name)


def test_a_tiny_gbk_file() -> None:
    assert upload("你好,您好".encode("gbk")) == [FaqRow(None, ["你好"], "您好")]


def test_a_long_answer_keeps_its_lines_and_commas() -> None:
    rows = upload('问题,答案\n改密码,"第一步\n登录,再修改"\n')
    assert rows == [FaqRow(None, ["改密码"], "第一步\n登录,再修改")]


def test_excels_line_endings_vouch_for_a_cell_that_looks_like_rows() -> None:
    rows = upload('问题,答案\r\n电话,"如下\n怎么联系,打95188"\r\n')
    assert rows == [FaqRow(None, ["电话"], "如下\n怎么联系,打95188")]


def test_blank_answers_are_filled_where_the_table_shows_it() -> None:
    rows = upload("问题,答案\n甲,好\n乙,\n丙,行\n丁,\n戊,对\n")
    assert [row[1:] for row in rows] == [(["甲", "乙"], "好"), (["丙", "丁"], "行"), (["戊"], "对")]
    assert upload("id,问题,答案\n1,甲,好\n,乙,\n") == [FaqRow("1", ["甲", "乙"], "好")]


def test_only_merged_cells_of_a_workbook_share_an_answer() -> None:
    def merged(*questions: str) -> bytes:
        stream = io.BytesIO()
        with xlsxwriter.Workbook(stream, {"in_memory": True}) as book:
            sheet = book.add_worksheet()
            sheet.write_row("B2", ["问题", "答案"])
            sheet.write_column("B3", questions)
            sheet.merge_range("C3:C5", "去设置")
            sheet.write("C6", "包邮")
        return stream.getvalue()

    assert upload(merged(*FAQ[0].questions, "包邮吗")) == FAQ
    with pytest.raises(TableError, match="row 7: the answer is empty"):
        upload(merged(*FAQ[0].questions, "包邮吗", "怎么注销"))


def test_a_date_that_overflows_the_parser() -> None:
    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.write_row("A2", ["问题", "答案"])
        sheet.write_row("A3", ["几号", -2e11], book.add_format({"num_format": "yyyy-mm-dd"}))
    with pytest.raises(TableError, match="row 3: a cell formatted as a date"):
        upload(stream.getvalue())


@pytest.mark.parametrize(
    "name",
    ["其它问法", "其他問法", "扩展问题", "同义句", "用户问法", "口语化说法", "other_questions"],
)
def test_names_of_similar_questions(name: str) -> None:
    rows = "改密码,换密码|重设密码,包邮吗,3,去设置\n包邮吗,,,1,包邮\n"
    assert upload(f"标准问,{name},关联问题,提问次数,答案\n{rows}") == FAQ


@pytest.mark.parametrize("header", ["咨询内容,处理办法", "客户咨询,回复话术", "用户提问,解决方案"])
def test_headers_known_by_their_telling_words(tmp_path: Path, header: str) -> None:
    assert upload(f"{header}\n{ROWS}") == FAQ
    (tmp_path / "faq.csv").write_bytes(f"{header}\n包邮吗,包邮\n".encode())
    assert is_faq(tmp_path / "faq.csv")


@pytest.mark.parametrize(
    "row", ["咨询,请稍等", "退款问题,联系客服", "问题怎么反馈,等待回复", "我有问题,马上回复"]
)
def test_a_first_row_with_telling_words_is_data(row: str) -> None:
    question, answer = row.split(",")
    assert upload(f"{row}\n{ROWS}") == [FaqRow(None, [question], answer), *FAQ]


@pytest.mark.parametrize(
    ("text", "encoding", "rival"),
    [("問題,答案\n怎麼退款,點退款", "big5", "Big5"), ("什么,谢谢", "gbk", "GBK")],
)
def test_a_doubtful_encoding_is_refused(text: str, encoding: str, rival: str) -> None:
    with pytest.raises(TableError, match=f"line 1: the text may be {rival}.*CSV UTF-8"):
        upload(text.encode(encoding))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((text, "utf-8") for text in ("什么,谢谢", "café,25°C", "привет,да", "😀,ok")),
        ("ʲô,лл", "utf-8-sig"),
        ("怎麼開發票,請聯繫客服", "gbk"),
        ("好😀,您好", "gb18030"),
    ],
)
def test_encodings_that_are_not_in_doubt(text: str, encoding: str) -> None:
    question, answer = text.split(",")
    assert upload(text.encode(encoding)) == [FaqRow(None, [question], answer)]


def test_ids_decide_what_merges() -> None:
    rows = upload("id,问题,答案\n1,能退吗,可以\n2,能换吗,可以\n1,可以退吗,\n")
    assert rows == [FaqRow("1", ["能退吗", "可以退吗"], "可以"), FaqRow("2", ["能换吗"], "可以")]


def test_chosen_columns() -> None:
    assert upload("左,右\n" + ROWS, question="左", answer="右") == FAQ
    assert upload("去设置,改密码,换密码,重设密码\n包邮,包邮吗\n", answer="1") == FAQ


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("faq.csv", "问题,答案\n改密码,\n", "line 2: the answer is empty"),
        ("faq.csv", "标准问,相似问,答案\n甲,乙,好\n丙,丁,\n", "line 3: the answer is empty"),
        ("faq.csv", "问题,答案\n怎么退款,点退款\n怎么注销账号,\n", "line 3: the answer is empty"),
        ("faq.csv", "questions,answer\n甲,好\n乙,\n丙,\n", "line 3: the answer is empty"),
        ("faq.csv", "甲,好\n乙,\n丙,行\n丁,对\n戊,可\n己,\n", "line 2: the answer is empty"),
        ("faq.csv", "标准问,相关问题,答案\n甲,乙,好\n", "'相关问题'.*Rename it 相似问"),
        ("faq.csv", "售后问题,店铺话术\n" + ROWS, "line 1: this could be the header"),
        ("faq.csv", '问题,答案\n甲,"好\n怎么开票,点开票\n乙,行"\n', "line 2: a quote.*line 4"),
        ("faq.csv", '问题,答案\n甲,"好\n尺寸,15"\n', "line 2: a quote.*line 3"),
        ("faq.csv", '问题,答案\n丙,对\n"甲,好\n乙,行"\n', "line 3: a quote.*line 4"),
        ("faq.csv", "问题,答案\n,好\n", "line 2: the question is empty"),
        ("faq.csv", ROWS + "在吗,您好,在的\n", "line 5: expected 2 columns but found 3"),
        ("faq.csv", "id,问题,答案\n1,甲,好\n1,乙,不好\n", "line 3: the id '1' already has"),
        ("faq.csv", "甲,乙,丙\n", "--answer-column"),
        ("faq.csv", "分类,问题,备注,说明\n账号,改密码,无,去设置\n", "--answer-column"),
        ("faq.csv", "text1,text2,label\n甲,乙,1\n", "--answer-column"),
        ("faq.csv", "账号,改密码\n账号,换密码\n账号,重设密码\n", "repeats its first column"),
        ("faq.json", json.dumps([*ENTRIES, {"questions": ["甲"]}]), "entry 3: the answer is empty"),
        ("faq.json", '[{"question": "甲", "answer": {}}]', "entry 1: the answer is a list or"),
        ("faq.json", '[\n{"question": 甲}]', "line 2: the JSON is not valid"),
        ("faq.json", "[" * 100_000 + "]" * 100_000, "nested"),
        ("faq.jsonl", '["甲", "乙"]\n' + "[" * 500 + "]" * 500, "line 2: the JSON is nested"),
    ],
    ids=lambda value: value[:20],
)
def test_errors(name: str, content: str, message: str) -> None:
    with pytest.raises(TableError, match=message):
        upload(content, name)


def test_tables_on_two_sheets_are_not_half_read() -> None:
    table = {(0, 0): "包邮吗", (0, 1): "包邮"}
    assert upload(workbook(table)) == FAQ[1:]
    with pytest.raises(TableError, match=r"several sheets \(Sheet1, Sheet2\)"):
        upload(workbook(table, table))


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(b"a,b\n" * 1_000_000),
        workbook({(row, 0): f"{row}" + "a" * 30_000 for row in range(40)}),
        workbook({(row, 0): "a" * 30_000 for row in range(40)}),
        workbook({(0, 0): "a", (1_048_575, 16_383): "b"}),
    ],
    ids=["gzip", "zip", "shared string", "sparse"],
)
def test_small_uploads_that_expand_are_refused(content: bytes) -> None:
    with pytest.raises(TooLargeError):
        upload(content)


@pytest.mark.parametrize(
    "content",
    [
        "甲,乙,1\n丙,乙,0\n",
        "question,answer,label\n甲,乙,1\n",
        "text1,text2\n甲,乙\n丙,乙\n",
        "甲,乙\n丙,丁\n",
        "甲,乙\n甲,丁\n丙,乙\n",
        "",
    ],
)
def test_pairs_are_not_taken_for_an_faq(tmp_path: Path, content: str) -> None:
    path = tmp_path / "data.csv"
    path.write_bytes(content.encode())
    assert not is_faq(path)
    assert is_faq(path, Columns(question="1", answer="2"))


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "json", "jsonl", "csv.gz", "xlsx.gz"])
def test_export_reads_back(tmp_path: Path, suffix: str) -> None:
    entries = [
        FaqRow("007", ["A|B 是什么", "=1+1", "'=2", "两\n行", '"引号"'], '=SUM(A1)\n甲,"乙"\t丙'),
        FaqRow("-b", ["-5", "<r>x</r>", "_x000D_"], "@客服"),
        FaqRow("c", ["问题"], "@客服"),
        FaqRow(None, ["a;b##c"], "1.50"),
    ]
    write_faq(entries, tmp_path / f"faq.{suffix}")
    assert read_faq(tmp_path / f"faq.{suffix}") == entries
