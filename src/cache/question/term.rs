//! The unit of comparison, and the differences that two terms with the same text may have.

#[derive(Clone, Debug)]
pub struct Term {
    pub text: String,
    pub kind: Kind,
    pub marks: Marks,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// ASCII letters, in lower case; the marks keep the case that was typed.
    Word,
    /// One Chinese character.
    Han,
    Number,
    /// A comma, an exclamation mark, or `.` for any other end of a sentence.
    Punctuation,
    /// A quotation, code, an identifier, or a word in another script.
    Verbatim,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Marks {
    pub case: Case,
    pub article: Article,
    pub asks: Asks,
    pub plural: bool,
    /// The phrase names a kind of thing, so "a dog" and "dogs" are alike.
    pub generic: bool,
    /// A noun with no modifier, which "a" turns from a substance into a thing: toast and a toast.
    pub lone: bool,
    /// A capital would not turn this word into the name of something else.
    pub any_case: bool,
    /// A 的 or a Chinese comma stood before this term.
    pub after_link: bool,
    pub after_pause: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Case {
    #[default]
    Lower,
    /// A capital that only starts a sentence.
    Opening,
    Name,
    Acronym,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Article {
    #[default]
    Absent,
    Indefinite,
    Definite,
    /// "My".
    Own,
    /// A "the" that could as well be "a" or "my".
    AtHand,
    /// A "the" whose loss would change what is meant.
    Telling,
}

/// What a sentence that opens with this term wants to know.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Asks {
    #[default]
    AsWritten,
    Whether,
    WhetherAndHow,
}

/// How a text uses capitals.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Typing {
    NoCapitals,
    OpensInLowerCase,
    Careful,
}

impl Typing {
    pub fn of(prose: &str) -> Self {
        if !prose.contains(|c: char| c.is_ascii_uppercase()) {
            Self::NoCapitals
        } else if prose.trim_start().starts_with(|c: char| c.is_ascii_lowercase()) {
            Self::OpensInLowerCase
        } else {
            Self::Careful
        }
    }

    /// One writer never uses capitals and the other always does, so a missing one says nothing.
    pub fn excuses_case(self, other: Self) -> bool {
        matches!((self, other), (Self::NoCapitals, Self::Careful) | (Self::Careful, Self::NoCapitals))
    }
}

impl Term {
    pub fn new(text: impl Into<String>, kind: Kind) -> Self {
        Self { text: text.into(), kind, marks: Marks::default() }
    }

    /// A word that is not capitalised as a name: the article, but not the "The" of "The Who".
    pub fn is_plain_word(&self) -> bool {
        self.kind == Kind::Word && matches!(self.marks.case, Case::Lower | Case::Opening)
    }

    pub fn is(&self, text: &str) -> bool {
        self.text == text && (self.is_plain_word() || self.kind == Kind::Punctuation)
    }

    /// No English word lacks a vowel or begins like "mba" and "gpu", so these can only be "MBA" and "GPU".
    pub fn may_be_a_word(&self) -> bool {
        const VOWELS: [char; 6] = ['a', 'e', 'i', 'o', 'u', 'y'];
        let start = self.text.find(VOWELS).and_then(|vowel| self.text.get(..vowel));
        start.is_some_and(|start| {
            self.text.len() > 4
                || start.len() < 2
                || start.starts_with('s')
                || start.ends_with(['l', 'r', 'h', 'w', 'n'])
        })
    }

    /// Moves the case into the text, where no difference is excused.
    pub fn with_fixed_case(mut self) -> Self {
        match std::mem::take(&mut self.marks.case) {
            Case::Lower | Case::Opening => {}
            Case::Name => self.text.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase),
            Case::Acronym => self.text.make_ascii_uppercase(),
        }
        self
    }
}

/// Whether the marks of two questions with the same key leave them the same.
pub fn agree(left: &[Marks], right: &[Marks], case_excused: bool) -> bool {
    let pairs = || left.iter().zip(right);
    // One side may leave out what the other has. When each has one that the other lacks, it was moved, and that
    // regroups the words.
    let not_moved =
        |has: fn(&Marks) -> bool| pairs().all(|(a, b)| has(a) || !has(b)) || pairs().all(|(a, b)| has(b) || !has(a));
    pairs().all(|(a, b)| a.agrees_with(b, case_excused))
        && not_moved(|marks| marks.after_link)
        && not_moved(|marks| marks.after_pause)
}

impl Marks {
    fn agrees_with(&self, other: &Self, case_excused: bool) -> bool {
        let generic = self.generic && other.generic;
        let same_article = self.article == other.article;
        let article = match (self.article, other.article) {
            (Article::Telling, other) | (other, Article::Telling) => {
                matches!(other, Article::Telling | Article::Definite | Article::AtHand)
            }
            (Article::Absent | Article::AtHand, _) | (_, Article::Absent | Article::AtHand) => true,
            _ => same_article,
        };
        let case = match (self.case, other.case) {
            (a, b) if a == b => true,
            (Case::Opening, Case::Lower | Case::Name) | (Case::Lower | Case::Name, Case::Opening) => true,
            (Case::Acronym, _) | (_, Case::Acronym) => case_excused,
            // An article that comes with the capital makes a title: "rock" and "the Rock".
            _ => case_excused || (self.any_case && other.any_case && (same_article || generic)),
        };
        let counted = [self, other].iter().any(|marks| marks.lone && marks.article == Article::Indefinite);
        let substance = [self, other].iter().any(|marks| marks.article == Article::Absent && !marks.plural);
        let asks = self.asks == other.asks || [self.asks, other.asks].contains(&Asks::WhetherAndHow);
        asks && article && !(counted && substance) && case && (self.plural == other.plural || generic)
    }
}
