//! Gives each way of building the same question one order.

use super::super::term::Kind;
use super::Others;
use super::lexicon::{
    AGENTS, ATTRIBUTES, DEEDS, FALSE_PARTICLES, PROCEDURES, QUESTION_WORDS, REPORTING_VERBS, SOFTENED_VERBS, SURNAMES,
    SURPRISES,
};

/// Tried in order; each returns `None` when it does not apply.
const RULES: [fn(&str) -> Option<String>; 14] = [
    without_softener,
    without_particle,
    by_what_means,
    yes_or_no,
    without_modal,
    without_filler,
    what_is,
    what_it_has,
    recipe,
    front_how,
    cause,
    front_why,
    without_copula,
    front_where,
];

/// After these, 是 is part of a word or cannot be left out.
const NOT_THE_COPULA: [char; 7] = ['不', '还', '但', '就', '总', '只', '的'];

pub(super) fn unify(clause: &str, others: &Others) -> String {
    let clause = RULES.iter().fold(clause.to_owned(), |clause, rule| rule(&clause).unwrap_or(clause));
    sort_compared(&clause, others).unwrap_or(clause)
}

/// Rewrites only the frame at the end of a question about wording, never the words asked about.
pub fn unify_about_wording(text: &str) -> String {
    const FRAMES: [(&[&str], &str); 5] = [
        (&["是什么意思", "是啥意思", "的意思是什么", "的意思是啥", "什么意思", "啥意思", "的意思"], "是什么意思"),
        (&["的近义词是什么", "的近义词有哪些", "的近义词"], "的近义词"),
        (&["的反义词是什么", "的反义词有哪些", "的反义词"], "的反义词"),
        (&["怎么说", "怎样说", "如何说", "咋说"], "怎么说"),
        (&["怎么读", "怎样读", "如何读", "怎么念", "咋读"], "怎么读"),
    ];
    let bare = text.strip_suffix(['啊', '呀', '呢']).unwrap_or(text);
    let unified = FRAMES.iter().find_map(|(endings, frame)| {
        let subject = endings.iter().find_map(|ending| bare.strip_suffix(ending))?;
        Some(format!("{}{frame}", subject.trim_end_matches(',')))
    });
    unified.or_else(|| without_softener(text)).unwrap_or_else(|| text.to_owned())
}

/// 解释一下 X → 解释 X
pub fn without_softener(clause: &str) -> Option<String> {
    let (verb, object) = clause.split_once("一下")?;
    SOFTENED_VERBS.has(verb).then(|| format!("{verb}{object}"))
}

fn asks(clause: &str) -> bool {
    QUESTION_WORDS.occur_in(clause)
}

/// Drops 啊, 呀 and 呢 from what is a question without them, and spells 吗 one way.
fn without_particle(clause: &str) -> Option<String> {
    if FALSE_PARTICLES.suffix_of(clause).is_some() {
        return None;
    }
    if let Some(body) = clause.strip_suffix(['啊', '呀', '呢']) {
        let is_question = asks(body) || body.ends_with('吗') || split_alternative(body).is_some();
        return is_question.then(|| body.to_owned());
    }
    // 嘛 also says that a thing is obvious, and 不 negates, so they ask only after 能.
    let after_modal = clause
        .strip_suffix(['嘛', '不'])
        .filter(|body| body.contains('能') && !body.contains('不') && !body.ends_with('能'));
    let body = clause.strip_suffix(['吗', '么']).or(after_modal)?;
    // "有什么好书吗" wants the books, not a yes. "有什么问题吗" may want a no.
    Some(if body.starts_with("有什么") && body.contains(['好', '推', '适', '法']) {
        body.to_owned()
    } else {
        format!("{body}吗")
    })
}

/// 怎么样减肥 → 怎么减肥. Not where 怎么样 asks for an opinion, nor where 怎么 would ask why.
fn by_what_means(clause: &str) -> Option<String> {
    let (before, after) = clause.split_once("怎么样").filter(|(_, after)| !after.is_empty())?;
    let would_ask_why = SURPRISES.prefix_of(after).is_some() || after.ends_with('了');
    (!would_ask_why && !before.ends_with('不')).then(|| format!("{before}怎么{after}"))
}

/// Splits around an "A 不 A" or "有没有", keeping the first A.
fn split_alternative(clause: &str) -> Option<(&str, &str)> {
    clause.match_indices(['不', '没']).find_map(|(at, negation)| {
        let before = clause.get(..at)?;
        let verb = before.chars().next_back()?;
        Some((before, clause.get(at + negation.len()..)?.strip_prefix(verb)?))
    })
}

/// 能不能退 → 能退吗
fn yes_or_no(clause: &str) -> Option<String> {
    if let Some(wanted) =
        clause.strip_prefix("有没有").filter(|wanted| wanted.starts_with('好') && wanted.contains('的'))
    {
        return Some(format!("有什么{wanted}"));
    }
    let (before, after) = split_alternative(clause)?;
    let embedded = ["知道", "不管", "无论", "问", "看", "决定", "判断"].iter().any(|verb| before.contains(verb));
    (!embedded && !asks(clause) && !clause.ends_with('吗')).then(|| format!("{before}{after}吗"))
}

/// 该怎么办 → 怎么办, 怎么才能减肥 → 怎么减肥
fn without_modal(clause: &str) -> Option<String> {
    let (before, after) = clause.split_once("怎么").filter(|(_, after)| !after.is_empty())?;
    let inside_word = ["主要", "需要", "摘要", "纪要", "概要", "纲要", "重要", "不要", "只要", "想要", "不该", "活该"];
    let before = match before.strip_suffix(['该', '要']) {
        Some(subject) if !inside_word.iter().any(|word| before.ends_with(word)) => subject,
        _ => before,
    };
    let before = if before == "我" && !after.starts_with(['了', '不', '没', '这', '那', '会', '还']) {
        ""
    } else {
        before
    };
    let after = after.strip_prefix("做才能").or_else(|| after.strip_prefix("才能")).unwrap_or(after);
    Some(format!("{before}怎么{after}"))
}

/// 什么是 X → X 是什么, 谁是 X → X 是谁
fn what_is(clause: &str) -> Option<String> {
    if let Some(topic) = clause.strip_prefix("什么叫").filter(|topic| !topic.is_empty() && !topic.starts_with('声'))
    {
        return Some(format!("{topic}是什么"));
    }
    let (word, topic) =
        ["什么", "谁"].iter().find_map(|word| Some((word, clause.strip_prefix(word)?.strip_prefix('是')?)))?;
    (!topic.is_empty() && !asks(topic)).then(|| format!("{topic}是{word}"))
}

/// X 有什么优点 → X 的优点是什么, 有什么好书 → 好书有什么
fn what_it_has(clause: &str) -> Option<String> {
    let (owner, thing) = clause.split_once("有什么")?;
    if owner.is_empty() {
        return (!thing.is_empty()).then(|| format!("{thing}有什么"));
    }
    if thing.is_empty() {
        return ATTRIBUTES.suffix_of(owner).map(|_| format!("{owner}是什么"));
    }
    (ATTRIBUTES.has(thing) && !owner.ends_with(['没', '还', '的'])).then(|| format!("{owner}的{thing}是什么"))
}

/// X 的做法 → 怎么做 X
fn recipe(clause: &str) -> Option<String> {
    let dish = clause.strip_suffix("是什么").unwrap_or(clause).strip_suffix("的做法")?;
    (!dish.is_empty() && AGENTS.suffix_of(dish).is_none()).then(|| format!("怎么做{dish}"))
}

/// X 怎么安装 → 怎么安装 X, and both 微信怎么改名字 and 怎么在微信里改名字 → 怎么改微信名字
fn front_how(clause: &str) -> Option<String> {
    let (topic, action) = match clause.strip_prefix("怎么在") {
        Some(rest) => rest.split_once(['上', '里', '中'])?,
        None => clause.split_once("怎么")?,
    };
    let verb = PROCEDURES.prefix_of(action)?;
    let object = action.strip_prefix(verb)?;
    // In "怎么打不开" and "怎么用了一天就坏", 怎么 means "why".
    let asks_why = object.contains(['不', '了', '没']);
    let is_doer = !object.is_empty() && DEEDS.has(verb);
    (!asks_why && !is_doer && !may_act(topic)).then(|| format!("怎么{verb}{topic}{object}"))
}

/// Whether a topic could be the one who does the verb.
fn may_act(topic: &str) -> bool {
    AGENTS.suffix_of(topic).is_some() || (topic.chars().count() <= 3 && SURNAMES.prefix_of(topic).is_some())
}

/// 空调不制冷是什么原因 and 空调不制冷是怎么回事 → 为什么空调不制冷
fn cause(clause: &str) -> Option<String> {
    let trouble = ["什么原因", "怎么回事", "是为什么"].iter().find_map(|ending| clause.strip_suffix(ending))?;
    // Of a noun, such as 不粘锅, 怎么回事 asks what it is.
    let is_clause = trouble.chars().skip(2).any(|c| c == '不' || c == '没');
    (is_clause && !asks(trouble)).then(|| format!("为什么{trouble}"))
}

/// X 哪能买 → 哪能买 X, X 哪有 → 哪有 X
fn front_where(clause: &str) -> Option<String> {
    let (topic, action) = clause.split_once('哪')?;
    let verb = action.strip_prefix('能').map(|verb| verb.strip_suffix('到').unwrap_or(verb));
    let finds = action == "有" || action == "有卖" || verb.is_some_and(|verb| PROCEDURES.has(verb));
    (finds && !may_act(topic)).then(|| format!("哪{action}{topic}"))
}

/// 发烧了怎么办 → 发烧怎么办, 哪个比较好 → 哪个好, 是怎么来的 → 怎么来的
fn without_filler(clause: &str) -> Option<String> {
    if let Some(trouble) = clause.strip_suffix("了怎么办") {
        // After a negation or an age, 了 says that it used to be otherwise.
        return (!trouble.ends_with(['得', '大', '老']) && !trouble.contains(['不', '没']))
            .then(|| format!("{trouble}怎么办"));
    }
    if let Some(choice) = clause.strip_suffix("比较好").filter(|choice| asks(choice) && !choice.ends_with("怎么"))
    {
        return Some(format!("{choice}好"));
    }
    let (subject, manner) = clause.split_once("是怎么")?;
    (manner.ends_with('的') && !subject.ends_with(NOT_THE_COPULA)).then(|| format!("{subject}怎么{manner}"))
}

/// 猫为什么怕狗 → 为什么猫怕狗
fn front_why(clause: &str) -> Option<String> {
    let (subject, predicate) = clause.split_once("为什么")?;
    (!predicate.is_empty() && !REPORTING_VERBS.occur_in(subject)).then(|| format!("为什么{subject}{predicate}"))
}

/// 电话是多少 → 电话多少, 区别是什么 → 区别, 在哪能买 → 哪能买
fn without_copula(clause: &str) -> Option<String> {
    if let Some(topic) = clause.strip_suffix("是什么") {
        return ATTRIBUTES.suffix_of(topic).map(|_| topic.to_owned());
    }
    if let Some((before, after)) =
        clause.split_once("在哪").filter(|(before, after)| before.is_empty() || after.starts_with('能'))
    {
        return Some(format!("{before}哪{after}"));
    }
    let (before, after) = clause.rsplit_once('是')?;
    let before_question = ["多少", "什么时候", "哪年", "几", "什么牌子", "什么颜色", "什么生肖", "什么星座"]
        .iter()
        .any(|word| after.starts_with(word));
    (before_question && !before.ends_with(NOT_THE_COPULA)).then(|| format!("{before}{after}"))
}

/// The two sides of "A 和 B 的区别" may swap.
fn sort_compared(clause: &str, others: &Others) -> Option<String> {
    let pair = clause.strip_suffix("区别")?;
    let pair = pair.strip_suffix('的').unwrap_or(pair);
    let (left, right) = pair.split_once(['和', '与', '跟'])?;
    let is_sortable = |side: &str| {
        !side.is_empty()
            && !side.contains(['和', '与', '跟', '的'])
            && !side.starts_with(|c| others.term(c).kind == Kind::Number)
    };
    let (first, second) = if others.spell(left) <= others.spell(right) { (left, right) } else { (right, left) };
    (is_sortable(left) && is_sortable(right)).then(|| format!("{first}和{second}的区别"))
}
