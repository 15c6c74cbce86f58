"""Which columns of an FAQ table hold the ids, the questions and the answers."""

from dataclasses import dataclass

from jinyi.errors import TableError
from jinyi.tables.cells import quoted
from jinyi.tables.names import may_name_questions, names_phrasings
from jinyi.tables.table import Table


@dataclass
class Layout:
    answer: int
    id: int | None
    question: int | None
    similar: list[int]
    # Whether cells past the last column are more phrasings.
    open_ended: bool
    # The columns of `similar` that have a name of their own, and so may hold a list.
    listed: frozenset[int] = frozenset()


def find_layout(table: Table) -> Layout:
    answer = table.find("answer", "answer", "replies")
    question = table.find("question", "phrasing", "standard", "question")
    if question is None:
        taken = {answer, *table.having("similar"), *table.having("numbered")}
        question = next((c for c in table.having("asks") if c not in taken), None)
    entry_id = next((c for c in table.having("id") if c not in (question, answer)), None)
    similar: list[int] = []
    # A heading merged over several columns names only the first of them.
    runs_on = False
    for column, name in enumerate(table.header or ()):
        runs_on = bool(table.roles[column] & {"similar", "numbered"}) or (runs_on and not name)
        if column in (question, answer):
            continue
        if runs_on or (names_phrasings(name) and not table.holds_numbers(column)):
            runs_on = True
            similar.append(column)
    free = [c for c in table.filled_columns() if c not in (question, answer, entry_id, *similar)]
    if table.header is None and answer is not None and question is None:
        similar = [column for column in range(table.width) if column != answer]
        return Layout(answer, None, None, similar, open_ended=answer < table.width - 1)
    if table.header is None and question is None and len(free) == 2:
        question, answer = free
        if repeats(table.values(question)) > 0.5 > repeats(table.values(answer)):
            raise table.column_error(
                "repeats its first column, as if that held the answers", "question", "answer"
            )
    elif answer is None and all(table.roles[column] for column in free):
        # An intent stands in for the answer only if no unfamiliar column might be the real one.
        answer = table.find("answer", "intent", "label")
        if table.having("text1") and table.having("text2"):
            answer = None
    elif len(free) == 1 and answer is None and (question is not None or similar):
        answer = free[0]
    elif len(free) == 1 and question is None and not similar:
        question = free[0]
    if answer is None or answer == question or (question is None and not similar):
        raise table.column_error(
            "does not show which columns hold the questions and the answers", "question", "answer"
        )
    for column in free:
        name = table.header[column] if table.header else ""
        unused = column not in (question, answer) and not table.holds_numbers(column)
        if unused and may_name_questions(name):
            raise TableError(
                f"{table.sheet.name} has a column {quoted(name)} in its header that may hold more "
                "ways to ask each question. Rename it 相似问 if it does, or 备注 to leave it out."
            )
    listed = frozenset(c for c in similar if table.header and table.header[c])
    return Layout(answer, entry_id, question, similar, runs_on, listed)


def repeats(values: list[str]) -> float:
    return 1 - len(set(values)) / len(values) if values else 0
