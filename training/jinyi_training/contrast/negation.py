"""Negatives that flip the meaning, and negatives that do not."""

import re
from random import Random

from .corpus import Corpus
from .words import YES_NO, Change, replace, tagged

_VERBS = (
    "开通|关闭|登录|支付|付款|还款|借款|退款|退货|提现|充值|转账|绑定|解绑|注册|注销|修改|取消|"
    "删除|下载|安装|更新|升级|使用|申请|分期|上传|发送|连接|播放|充电|开机|关机|下单|预约|激活|验证"
)
_EVENTS = (
    "到账|发货|收到|扣款|还款|还清|开通|通过|付款|支付|退款|绑定|激活|认证|签收|恢复|逾期|过期|"
    "更新|注册|提交|审核|成功|下单|处理|解决|结婚|怀孕|毕业|显示|出账|退回|生效|预约|登录|实名"
)
_WH = "(?:什么(?<!为什么)|啥(?<!为啥)|哪|多少|多久|几|如何|怎样|何时|谁|才)"
_NEGATIVE = re.compile("[不没未无别非]")

# Each rule is a pattern and the replacements that reverse it.
_REMOVE = {
    "不(能|可以|支持|允许)(?=[^\\W了的])": (r"\1",),
    "不(想|需要|喜欢|愿意|显示|满意|符合|包邮|同意|适合|正常|一致|稳定|安全|合格|匹配)": (r"\1",),
    f"(?<![期久直时])不用(?={_VERBS})": ("要", "需要"),
    f"(?:不要|(?<![识区特个分类性级告辨鉴差])别)(?={_VERBS}|给我|帮我)": ("要", "请"),
    "无法|没办法|没法": ("可以", "能"),
    f"({_VERBS}|用|借|还|买|付|看|进)不了": (r"\1得了", r"能\1", r"可以\1"),
    "(打|收|找|看|连|听|查|搜|登|睡|买|借)不(开|到|上|见|着|通)": (r"能\1\2", r"\1得\2"),
    f"(?:还没有?|尚未|没有?|未)({_EVENTS})了?": (r"已经\1了", r"已\1"),
    f"(?<!还)没有(?!{_EVENTS})(?=额度|权限|声音|信号|发票|密码|短信|优惠|利息|记录|身份证|钱)": (
        "有",
    ),
    f"不(?=自动|{_VERBS})": ("",),
}
_INSERT = {
    f"(?<!怎么)(?:可以|(?<![功智性可才技万只])能)(?={_VERBS}|用|吃|看|买|借)": (
        "不能",
        "无法",
        "不可以",
    ),
    "(?<=我)(?:想要|想|要)(?![问知请咨了求])(?=\\w\\w)": ("不想", "不要"),
    f"(?:已经|已)({_EVENTS})了?": (r"还没\1", r"没有\1", r"未\1", r"尚未\1"),
    f"(?<![已经动])({_EVENTS})了": (r"没\1", r"还没\1", r"没有\1"),
    "(?<=为什么)(?:会|要)": ("不",),
    "(?<=为什么)有(?![的些人时])": ("没有",),
    "(?<=[我你他她])(喜欢(?!上)|需要|同意|愿意)": (r"不\1",),
    f"^(?:请|帮我)(?={_VERBS}|打开)": ("别", "不要", "不用", "先别"),
    "^(?=打开|关闭|播放|取消|删除|发送|开启)": ("别", "不要", "不用"),
}
_FLIPS = {p: (re.compile(p), new) for p, new in (_REMOVE | _INSERT).items()}
_WH_WORD = re.compile(_WH)
_ASKS = re.compile(_WH + "|怎么|咋|为什么|为啥|为何|还是")

_END = r"[呢啊呀]?\??$"
_CLAUSE = r"([^\W吗么]+)"
_NEUTRAL = {
    rf"(是|能|会|要|用)不\1{_CLAUSE}{_END}": (r"\1\2吗",),
    rf"有没有{_CLAUSE}{_END}": (r"有\1吗",),
    rf"(?:可不可以|可以不可以|可否|能否){_CLAUSE}{_END}": (r"可以\1吗", r"能\1吗", r"能不能\1"),
    rf"是否((?:可以|能|需要|有|会|支持)[^\W吗么]+?){_END}": (r"\1吗",),
    rf"(?<![不还也都就只才])可以{_CLAUSE}吗\??$": (r"可不可以\1", r"能不能\1", r"是否可以\1"),
    rf"(?<![不还也都就只才功智性可])能{_CLAUSE}吗\??$": (r"能不能\1", r"能否\1"),
    r"(?<![没还所只都也会能])有(?![效用关点])([^\W吗么了]+)吗\??$": (r"有没有\1",),
    rf"(?<![不还但就可只都也要])是{_CLAUSE}吗\??$": (r"是不是\1", r"是否是\1"),
    rf"(?<![不还也都就机社学])会(?!员){_CLAUSE}吗\??$": (r"会不会\1", r"是否会\1"),
    rf"(?<![不还也都只])(需要|支持){_CLAUSE}吗\??$": (r"\1不\1\2", r"是否\1\2"),
    r"(?<![不很太还])(安全|正常|严重|靠谱|收费|包邮|划算|好用|好看|贵|高)吗\??$": (r"\1不\1",),
    rf"(?<![要快没不])({_EVENTS})了吗\??$": (r"\1了没有", r"\1没", r"有没有\1"),
}
_SAME_NEGATIVE = {
    "不成功|没成功|未成功": ("失败",),
    f"(?<={_VERBS})失败": ("不成功", "没成功"),
    f"(?:不能|无法|没法)({_VERBS}|用)(?=了?(?:\\W|$|怎么))了?": (r"\1不了",),
    f"({_VERBS}|(?<![使信费])用)不了": (r"不能\1", r"无法\1", r"没法\1"),
    f"不能(?={_VERBS})": ("无法", "没法", "不可以"),
    "无法": ("不能", "没办法"),
    f"(?:还没有?|尚未)(?={_EVENTS})": ("还未", "仍未", "一直没"),
    f"没有(?={_EVENTS})": ("没", "未"),
    "打不开": ("无法打开", "不能打开"),
    "收不到": ("无法收到", "没法收到"),
    "不正确": ("错误", "有误"),
}
_REWORDINGS = {p: (re.compile(p), new) for p, new in (_NEUTRAL | _SAME_NEGATIVE).items()}


def flip_rules(text: str) -> list[str]:
    """The rules that would reverse this sentence."""
    negatives = len(_NEGATIVE.findall(text))
    # Two negatives usually restate one complaint, which flipping one of them leaves standing.
    if negatives > 1 or len(text) > 22 or YES_NO.search(text):
        return []
    if not negatives and (_WH_WORD.search(text) or "失败" in text):
        return []
    return [rule for rule in (_REMOVE if negatives else _INSERT) if _find(rule, text)]


def _find(rule: str, text: str) -> re.Match[str] | None:
    return _FLIPS[rule][0].search(text)


def _splits_word(text: str, position: int) -> bool:
    end = 0
    for word, _ in tagged(text):
        if end < position < end + len(word):
            return True
        end += len(word)
    return False


def flip(text: str, rule: str, rng: Random) -> Change | None:
    match = _find(rule, text) if rule else None
    if not match or _splits_word(text, match.start()):
        return None
    new = match.expand(rng.choice(_FLIPS[rule][1]))
    after = text[: match.start()] + new + text[match.end() :]
    # 怎么能用 and 怎么可以用 are what someone who cannot use it asks.
    if re.search("(怎么|咋)(就|还|也)?(能|可以)", after):
        return None
    if match[0] and text.count(match[0]) == 1:
        return replace(text, match[0], new)
    return Change(text, after)


def negation(corpus: Corpus, rng: Random) -> Change | None:
    rule, text = corpus.draw(flip_rules, rng)
    return flip(text, rule, rng)


def shared_negation(corpus: Corpus, rng: Random) -> Change | None:
    for text in rng.choices(corpus.paraphrased, k=8) if corpus.paraphrased else ():
        for rule in flip_rules(text):
            if rule in flip_rules(corpus.partner[text]):
                return flip(text, rule, rng)
    return None


def neutral_rules(text: str) -> list[str]:
    """The rules that would add, drop or reword a negative and keep the meaning."""
    if not YES_NO.search(text):
        rules = _SAME_NEGATIVE
    elif _ASKS.search(text) or len(YES_NO.findall(text)) > 1:
        return []
    else:
        rules = _NEUTRAL
    return [rule for rule in rules if _REWORDINGS[rule][0].search(text)]


def reword(text: str, rule: str, rng: Random) -> str:
    pattern, replacements = _REWORDINGS[rule]
    return pattern.sub(rng.choice(replacements), text, count=1)


def any_neutral(text: str, rng: Random) -> str | None:
    rules = neutral_rules(text)
    return reword(text, rng.choice(rules), rng) if rules else None


def neutral_negative(corpus: Corpus, rng: Random) -> Change | None:
    rule, text = corpus.draw(neutral_rules, rng)
    return Change(text, reword(text, rule, rng)) if rule else None
