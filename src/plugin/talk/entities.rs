//! The kinds of hard fact that a sentence holds, in English and Chinese.

use std::sync::LazyLock;

use regex_automata::meta::Regex;
use regex_automata::{Input, MatchKind, PatternSet};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entity {
    Id,
    Amount,
    Date,
    /// Of a person, a firm or a place.
    Name,
    Number,
    /// Not an entity, but as dear: what users say of themselves.
    Personal,
    /// Takes back or changes what was said before.
    Correction,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Entities(u8);

/// `~` stands for the edge of an ASCII word, and `@` for a digit or a Chinese numeral.
const HELD: &[(Entity, &str)] = &[
    (Entity::Id, r"[A-Z]{2}[-_#]?[0-9]{3}|[A-Za-z][-_#][0-9]{3}|~[A-Z][0-9]{3}|[0-9][A-Za-z]{1,2}[0-9]|#[0-9]{3}"),
    (Entity::Id, r"[0-9]{6}|[0-9]{3}[- ][0-9]{4}|[a-z0-9]\x40[a-z]|://|~[A-Z]{2}[A-Z0-9]*[-_][A-Z0-9]{2}"),
    (Entity::Amount, r"[$€£¥￥] ?[0-9]|[0-9],[0-9]{3}|[0-9] ?[%％€]|(USD|EUR|GBP|CNY|RMB) ?[0-9]|百分之"),
    (
        Entity::Amount,
        r"(?i-u:~(million|billion|thousand|percent|dollars|euros|pounds|yuan)~|[0-9] ?(k|m|bn|kg|km|mg|usd|eur)~)",
    ),
    (Entity::Amount, r"[0-9] ?[万亿]|@ ?([美欧日港]?元|块钱|英镑|公斤|千克|吨|公里)"),
    (Entity::Date, r"~(19|20)[0-9]{2}~|[0-9][/:][0-9]|(?i-u:[0-9] ?[ap]m~)|@ ?[年月日号]|(星期|周)[一二三四五六日天]"),
    (Entity::Date, r"~(January|February|March|April|May [0-9]|June|July|August|September|October|November|December)"),
    (Entity::Date, r"~(Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day"),
    (Entity::Name, r"[a-z,] [A-Z][A-Za-z]|^[A-Z][a-z]+ [A-Z][a-z]|[一-龥] ?[A-Z][a-z]|[一-龥]·[一-龥]|《"),
    (
        Entity::Name,
        r"我叫|名叫|名字|姓名|我姓|联系人|收件人|负责人|先生|女士|经理|医生|老师|教授|公司|大学|医院|银行|酒店|机场",
    ),
    (
        Entity::Name,
        r"住在|位于|来自|地址|[寄送搬]到|[一-龥]{2}[省市县区镇村路街]|北京|上海|广州|深圳|杭州|成都|南京|武汉|西安|重庆|天津|香港|台北",
    ),
    (
        Entity::Number,
        r"[0-9０-９]|[二两三四五六七八九十百千][个件名位次天]|~(two|three|four|five|six|seven|eight|nine|ten|hundred)~",
    ),
    (Entity::Personal, r"~(I am|I['’]m|I have|I need|I want|I prefer|[Mm]y|[Oo]ur|[Rr]emember|never|always|must)~"),
    (Entity::Personal, r"我的|我们的|我是|我对|我不|我要|我喜欢|记住|必须|不要"),
    (
        Entity::Correction,
        r"(?i-u:~(actually,? no~|cancel|correction|never mind|i meant|scratch that))|算了|取消|改成|说错",
    ),
];

const ASKED: &[(Entity, &str)] = &[
    (
        Entity::Amount,
        r"(?i-u:~(how much|percent|price|cost|revenue|total|amount|figure|budget))|多少|金额|价格|增长|涨|百分",
    ),
    (
        Entity::Number,
        r"(?i-u:~(how (many|much|long|old|large|big|far)|percent|when~|what year|number))|多少|几|多[久长大远]|何时|哪一?年|时候|时间",
    ),
    (
        Entity::Date,
        r"(?i-u:~(when~|(what|which) (year|day|date|time)|deadline))|何时|哪一?[年天]|什么时[候间]|几月|几号|日期",
    ),
    (Entity::Id, r"(?i-u:~(id|number|code|reference|email|phone)~)|[编单账]号|号码|邮箱|电话"),
];

struct Finder {
    patterns: Option<Regex>,
    table: &'static [(Entity, &'static str)],
}

impl Finder {
    fn new(table: &'static [(Entity, &'static str)]) -> Self {
        let expand = |(_, pattern): &(_, &str)| {
            pattern.replace('~', r"(?-u:\b)").replace('@', "[0-9０-９一二两三四五六七八九十百千万亿]")
        };
        let patterns: Vec<_> = table.iter().map(expand).collect();
        let config = Regex::config().match_kind(MatchKind::All);
        Self { patterns: Regex::builder().configure(config).build_many(&patterns).ok(), table }
    }

    fn find(&self, text: &str) -> Entities {
        let mut found = PatternSet::new(self.table.len());
        self.patterns.iter().for_each(|patterns| patterns.which_overlapping_matches(&Input::new(text), &mut found));
        Entities(found.iter().fold(0, |all, pattern| all | 1 << self.table[pattern.as_usize()].0 as u8))
    }
}

impl Entities {
    pub fn held_by(sentence: &str) -> Self {
        static FINDER: LazyLock<Finder> = LazyLock::new(|| Finder::new(HELD));
        FINDER.find(sentence)
    }

    /// What the answer is likely to hold: an amount, for "how much".
    pub fn asked_by(question: &str) -> Self {
        static FINDER: LazyLock<Finder> = LazyLock::new(|| Finder::new(ASKED));
        FINDER.find(question)
    }

    pub fn has(self, entity: Entity) -> bool {
        self.0 & 1 << entity as u8 != 0
    }

    pub fn shared_with(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

#[cfg(test)]
mod tests {
    use super::Entity::*;
    use super::*;

    #[test]
    fn entities_are_found_in_both_languages() {
        for (entity, sentences) in [
            (Id, ["The order is ORD-48213.", "订单号是A12345678。", "write to ada@example.com"]),
            (Amount, ["It came to $4.2M.", "营收是四百万元。", "up by 12 percent"]),
            (Date, ["It is due on 3 March.", "三月五日到期。", "see you at 10:30"]),
            (Name, ["Ask for Priya in Leeds.", "我叫王芳。", "寄到杭州"]),
        ] {
            for sentence in sentences {
                assert!(Entities::held_by(sentence).has(entity), "{entity:?} in {sentence}");
            }
        }
        for plain in ["That sounds good, and I agree.", "好的，这样也可以。"] {
            assert_eq!(Entities::held_by(plain), Entities::default(), "{plain}");
        }
        assert!(Entities::asked_by("How much is that up?").has(Amount) && Entities::asked_by("哪天到？").has(Date));
    }
}
