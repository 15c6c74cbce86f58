"""The column names that are understood without an option, in English and Chinese."""

import re
import unicodedata
from dataclasses import dataclass

_TEXT = "text|sentence|sent|s|question|q|query|句子|文本|问题|問題|问句|問句|语句"
_SIMILAR = (
    "(?:similar|alternate|alternative)(?:questions?)?|paraphrases?|variants?|"
    "(?:相似|类似|相近|扩展|擴展|同义|其他)[问問][题題法句]?(?:列表)?"
)
_ROLES = {
    "text1": f"(?:{_TEXT})[1a一]",
    "text2": f"(?:{_TEXT})[2b二]",
    "label": "labels?|gold(?:label)?|isduplicate|target|标签|標籤|标注|是否(?:相似|相同|匹配|同义)",
    "score": "score|similarity|similar|相似度|分数|得分",
    "kind": "kind|类型|類型",
    "id": "(?:faq|entry|问题|知识)?(?:id|编号|編號)",
    "question": "(?:standard|main)?question|q|query|text|sentence|utterance|问|句子|文本|问句|提问|"
    "[问問][题題法]|(?:标准|標準|常见|用户|客户|主)[问問][题題法句]?|问题(?:描述|标题|内容)",
    "phrasing": "phrasing",
    "similar": f"questions|phrasings|utterances|examples|{_SIMILAR}",
    "numbered": rf"(?:{_SIMILAR}|{_TEXT}|问法)(?:\d+|[一二三四五六七八九十]+)",
    "answer": "answers?|a|reply|response|答|"
    "(?:标准|標準|客服|问题)?(?:答案|解答|回答|回复|回覆|答复)(?:内容)?",
    "intent": "intent|category|class|意图|意圖|类别|分类",
}
_PATTERNS = {role: re.compile(pattern) for role, pattern in _ROLES.items()}
# Templates decorate their names: "*标准问（必填）".
_DECORATION = re.compile(r"[(\[【][^)\]】]{2,100}[)\]】]|[\W_]")


@dataclass(frozen=True)
class Columns:
    """Columns that the user chose, each by its name in the header or its number from 1."""

    text1: str | None = None
    text2: str | None = None
    label: str | None = None
    question: str | None = None
    answer: str | None = None


def fold(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def roles_of(name: str) -> set[str]:
    plain = _DECORATION.sub("", fold(name))
    return {role for role, pattern in _PATTERNS.items() if pattern.fullmatch(plain)}
