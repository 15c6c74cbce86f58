"""The column names that are understood without an option, in English and Chinese."""

import re
import unicodedata
from dataclasses import dataclass

_TEXT = "text|sentence|sent|s|question|q|query|句子|文本|问题|問題|问句|問句|语句"
_SIMILAR = (
    "(?:similar|alternate|alternative)(?:questions?)?|paraphrases?|variants?|variations?|aliases|"
    "(?:other|extra|more|additional|extended|equivalent)(?:questions?|phrasings?|wordings?)|"
    "(?:相似|[类類]似|相近|近似|[扩擴拓][展充]|同[义義]|近[义義]|其[他它余餘]|更多|[补補]充|泛化|衍生|"
    "等[价價]|[备備][选選用])的?(?:[问問][题題法句]?|提[问問]|[说說]法|表[述达達]|句子?)(?:列表|集合?|示例)?"
)
# Names that are built from a telling word and words that only headings put round it. The lists are
# closed, because 退款咨询 and 稍后回复 are what real rows hold.
_BEFORE = (
    "(?:[标標][准準]|常[见見]|[用客][户戶]|[顾顧]客|[买買]家|[访訪]客|客服|[机機]器人|原始?|源|目[标標]|"
    "改[写寫][后後]?|候[选選]|[对對][比照应應]|比[较較]|[参參]考|建[议議]|推荐|[处處]理|解[决決]|[应應][对對]|"
    "[输輸][入出]|[测測][试試]|示?例|第[一二]|待匹配|匹配|知[识識]|[问問][题題]|[咨諮][询詢]|回[复覆答]|"
    "答[复覆]|faq|user|customer|source|target|original|candidate|input|standard|bot|的){0,3}"
)
_AFTER = "(?:[内內]容|文本|描述|[标標][题題]|[详詳]情|原文|示例|列表|text|content)?"
_ASKS = (
    "[问問][题題法句]?|[提疑][问問]|[咨諮][询詢]|[语語]?句子?|文本|原文|[说說]法|表述|"
    "questions?|query|sentence|text|inquiry"
)
_REPLIES = (
    "答案?|[回解应應]答|[回答][复覆]|回[应應]|[办辦方]法|方案|[话話][术術]|口[径徑]|[处處]理(?:方式|意[见見])|"
    "answer|reply|response|solution|resolution"
)
_NUMBERED = r"(?:\d+|[一二三四五六七八九十]+)"
_ROLES = {
    "text1": f"(?:{_TEXT})[1a一]",
    "text2": f"(?:{_TEXT})[2b二]",
    "label": "labels?|gold(?:label)?|isduplicate|target|标签|標籤|标注|是否(?:相似|相同|匹配|同义)",
    "score": "score|similarity|similar|相似度|分数|得分",
    "kind": "kind|类型|類型",
    "id": "(?:faq|entry|问题|知识)?(?:id|编号|編號)",
    "question": "(?:standard|main)?question|q|query|text|sentence|utterance|问|句子|文本|问句|提问|"
    "[问問][题題法]|(?:标准|標準|常见|用户|客户|主)[问問][题題法句]?|问题(?:描述|标题|内容)",
    "standard": "(?:standard|main)question|(?:标准|標準|主)[问問][题題法句]?",
    "asks": f"(?!推荐){_BEFORE}(?:{_ASKS}){_AFTER}",
    "replies": f"{_BEFORE}(?:{_REPLIES}){_AFTER}",
    "phrasing": "phrasing",
    "similar": f"questions|phrasings|utterances|examples|{_SIMILAR}",
    "numbered": f"(?:{_SIMILAR}|{_TEXT}|{_BEFORE}(?:[问問说說]法|提[问問])){_NUMBERED}",
    "answer": "answers?|a|reply|response|答|"
    "(?:标准|標準|客服|问题)?(?:答案|解答|回答|回复|回覆|答复)(?:内容)?",
    "intent": "intent|category|class|意图|意圖|类别|分类",
}
_PATTERNS = {role: re.compile(pattern) for role, pattern in _ROLES.items()}
# A single name with only these roles could be a sentence, so it does not make its row a header.
LOOSE_ROLES = frozenset({"asks", "replies"})
QUESTION_WORDS = re.compile("怎[么麼样樣]|如何|什[么麼]|[吗嗎呢哪啥咋?？]|多[少久大]|能否|是否")
_SENTENCE = re.compile(rf"{QUESTION_WORDS.pattern}|[我你您请請了吧啊不没沒有,。!]|^[\d.]+$")
_TELLING = re.compile(f".{{0,6}}(?:{_ASKS}|{_REPLIES}){_AFTER}[ab]?{_NUMBERED}?")
_PHRASINGS = re.compile(f".*(?:[问問][法句]|[说說]法){_AFTER}{_NUMBERED}?")
# Links to other entries, the bot's own questions, and words that merely end in 问.
_NOT_PHRASINGS = (
    "是否|[关關][联聯]|推[荐薦]|引[导導]|澄清|[追反顾顧访訪][问問]|related|suggested|followup"
)
_QUESTIONS = re.compile(f"(?!.*(?:{_NOT_PHRASINGS})).*(?:{_ASKS}){_AFTER}{_NUMBERED}?")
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


def _plain(name: str) -> str:
    return _DECORATION.sub("", fold(name))


def roles_of(name: str) -> set[str]:
    plain = _plain(name)
    return {role for role, pattern in _PATTERNS.items() if pattern.fullmatch(plain)}


def may_be_header(names: list[str]) -> bool:
    """Whether a row without enough known names still reads more like headings than sentences."""
    if len(names) < 2 or any(_SENTENCE.search(name) or len(_plain(name)) > 10 for name in names):
        return False
    telling = sum(bool(_TELLING.fullmatch(_plain(name))) for name in names)
    return telling > 1 or any(len(name) > 2 and roles_of(name) for name in names)


def names_phrasings(name: str) -> bool:
    """Whether a heading beside the question's stands for more ways to ask it."""
    return may_name_questions(name) and bool(
        "asks" in roles_of(name) or _PHRASINGS.fullmatch(_plain(name))
    )


def may_name_questions(name: str) -> bool:
    plain = _plain(name)
    is_any_text = plain.endswith(("text", "文本", "原文"))
    return len(plain) < 40 and not is_any_text and bool(_QUESTIONS.fullmatch(plain))
