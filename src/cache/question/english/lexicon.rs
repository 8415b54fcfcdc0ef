//! English word classes. Content words appear only to say where a rule holds, or to recognise a request.

use super::super::words::Words;

pub static QUESTION_WORDS: Words = Words::new("what which who whom whose when where why how");

pub static AUXILIARIES: Words =
    Words::new("is are am was were do does did can could will would shall should may might must has have had");

pub static PREPOSITIONS: Words = Words::new(
    "of in on at to for from with without by about between into onto over under after before during through against
     than as like near per via within using versus vs",
);

pub static DETERMINERS: Words =
    Words::new("a an the my your his her its our their this that these those some any all each every no both");

pub static OTHER_FUNCTION_WORDS: Words = Words::new(
    "i you he she it we they me him us them and or but nor not if so because while there be been being ever",
);

/// Words that other languages in the Latin alphabet seldom have.
pub static TELLTALES: Words = Words::new(
    "what which who when where why how the does should could would please you with from and between what's who's
     where's how's when's why's",
);

pub static REQUEST_VERBS: Words = Words::new(
    "explain describe define tell give show list suggest recommend summarize summarise compare write translate convert
     calculate compute solve find make create generate draft provide help fix check review rewrite sort name outline
     classify implement draw plan send analyze analyse extract teach share",
);

/// "Can you explain X" asks for the explanation, while "can you draw cats" may ask about an ability.
pub static TELLING_VERBS: Words =
    Words::new("explain describe define tell give show list suggest recommend summarize summarise compare");

pub static SPEAKER: Words = Words::new("i me my mine myself us");

/// With these, the "you" of "how do you" is the one addressed, not anyone at all.
pub static PERSONAL_VERBS: Words = Words::new(
    "feel think know like work look do see view rate compare differ decide handle store collect protect process ship
     deliver charge bill function operate respond answer remember understand generate sound seem want prefer exist
     help be spend verify identify reach contact call email",
);

/// The text is about its own wording, so every word counts.
pub static ABOUT_WORDING: Words = Words::new(
    "translate translation translated grammar grammatical grammatically correct proofread rewrite rephrase paraphrase
     spell spelled spelling pronounce pronounced pronunciation word words phrase sentence idiom expression say says reads
     saying said mean means meaning define definition lyrics titled called named repeat echo print type rhyme rhymes
     synonym synonyms antonym plural singular contraction letters characters syllables string capitalize uppercase
     lowercase punctuation reply respond regex grep",
);

/// After "in" or "into", these ask for a translation.
pub static LANGUAGES: Words = Words::new(
    "english french spanish german italian portuguese dutch russian chinese mandarin japanese korean arabic hindi
     turkish greek latin hebrew swedish thai vietnamese",
);

/// Things that belong to the service they are on, unlike the photos that one puts on it.
pub static ACCOUNT_PARTS: Words = Words::new("account password username profile name history settings subscription");

/// An "a" after these is a letter.
pub static LETTERED: Words = Words::new(
    "vitamin plan grade class group hepatitis hep influenza flu strep series section option model appendix exhibit
     column row point drive variable letter blood size category part phase level schedule team block gate terminal
     figure table matrix vector set list array side zone tier form note key chord protein unit usb type",
);

/// An article or a plural ending changes the amount: few and a few, last day and the last day.
pub static QUANTITIES: Words = Words::new(
    "few little lot bit number couple most least next last first second minute hour day night week month year time
     half quarter third hundred thousand million billion dozen minor major sharp flat pound kilo ounce inch mile dollar euro",
);

/// Nouns with one sense as a substance or in the plural, and another when counted: an iron, glasses, goods.
pub static TWO_SENSE_NOUNS: Words = Words::new(
    "glass iron paper wood chicken turkey lamb fish duck coffee hair light room space work experience stone rubber
     tin copper cloth fire gas water sand air oil power force arm good custom manner mean spirit saving damage ground
     content letter short pant jean spectacle security future draft fund interest premise regard term right value
     moral pain look green red blue orange sweet new odd ruin remain order age ash blind brain brace chip compass
     physic economic politic ethic mechanic statistic graphic window bitter nerve gut card dart people property youth
     memory change reason character will cold art record table draught checker marble scale study relation wage
     earning belonging provision return minute arrear cricket date nickel",
);

/// Nouns whose plural is also an illness, a dish, a game, a subject or another thing of its own.
pub static OTHER_IN_PLURAL: Words = Words::new(
    "shingle hive crab pile run bend aid shake cramp grit oat twin triplet domino bowl jack acoustic dynamic optic
     genetic aesthetic electronic classic tactic logistic aerobic ceramic lyric tight brief slack trunk overall fatigue
     suspender binocular quarter asset security mean fund due proceed resource credit outskirt wood height depth
     honor honour compliment respect wit look tropic element authority provision supply utility contact wave",
);

/// Nouns whose article or preposition belongs to a set phrase: in prison, out of the question, at the end.
pub static SET_PHRASE_NOUNS: Words = Words::new(
    "school prison jail church hospital bed court office sea question case place charge control front possession end
     beginning sun moon earth web cloud net pill rich poor dead man state president queen king matrix language
     culture society nature business hand heart large peace war risk fault home lead press police college university town
     weather wagon fence hook clock house",
);

/// Common words that a capital turns into a name.
pub static ALSO_NAMES: Words = Words::new(
    "polish turkey china chad jordan guinea japan chile jersey march may august mercury earth sun moon mars saturn
     apple amazon oracle shell target windows word excel office outlook access teams slack zoom chrome edge safari
     android python java ruby rust swift go dart react spring flask rails express node spark pandas docker helm git
     jaguar puma mustang beetle dodge ford tesla subway visa gap dove tide delta sprint uber meta alphabet blackberry
     bill mark will rose jack bob pat rob frank grace hope lily nick bush cook gates jobs trump smith brown king queen
     prince nice reading bath mobile buffalo phoenix lent cancer god catholic orthodox democratic republican liberal
     conservative labour white house west east north south great united states congress bears bulls giants eagles
     friends cats cars frozen lost up jaws alien matrix titanic wicked monopoly scrabble steam switch signal discord
     notion stripe square prime kindle echo nest ring galaxy pixel surface boxing new big red black times time post
     sharks lions tigers dolphins cardinals saints heat thunder magic jazz beats orange coke mint nirvana oasis boxer
     audible coach medium ivory bing indeed kayak threads nature science vogue",
);

/// With these, an "a" in front may be the letter: A star, A level, an A record.
pub static AFTER_LETTER: Words =
    Words::new("star level levels record records frame grade side team type series class pillar weighting tag band");

/// After "good", these make a term, or ask where a scale turns good. The best one is another matter.
pub static NOT_RECOMMENDED: Words = Words::new(
    "faith samaritan cholesterol fat fats bacteria debt conductor insulator man friend life death person citizen
     score scores rate ratio level salary income price grade gpa percentage percentile rank pressure speed ping margin
     return yield value number amount size weight height pace bmi iq manner deed reading result",
);

/// Things that one asks to be recommended, so that "a good one" is "the best one".
pub static RECOMMENDED: Words = Words::new(
    "book novel textbook movie film show documentary song album podcast blog magazine game app site website editor tool
     program library framework course tutorial resource place restaurant hotel school college laptop computer phone
     camera car bike gift recipe exercise workout method strategy alternative substitute brand name",
);

/// Where texts are published or read.
pub static OUTLETS: Words = Words::new("kindle audible amazon wikipedia medium wattpad google spotify netflix");

/// "John's photo" may be one that he took, and "the photo of John" is not.
pub static DEPICTIONS: Words = Words::new(
    "photo picture portrait painting statue sculpture image drawing video story biography review opinion memory fear love
     murder description",
);

/// Programs and languages, in which anyone does a thing the same way.
pub static TOOLS: Words = Words::new(
    "git python java javascript typescript rust ruby php sql html css bash vim excel word photoshop windows chrome
     docker matlab minecraft",
);

/// These make a phrase ask for examples, with or without "some".
pub static APPRAISALS: Words = Words::new("interesting funny amazing cool fun famous useful lesser mind-blowing weird");

/// These have no degrees, so "really" before them only voices doubt.
pub static FACTUAL: Words = Words::new("possible true necessary worth real dead");

/// "The effect of X" and "the effects of X" ask the same.
pub static ASPECTS: Words =
    Words::new("effect benefit advantage disadvantage impact consequence implication symptom characteristic");

/// One does things "on" and "in" these alike.
pub static PLATFORMS: Words = Words::new(
    "facebook instagram whatsapp youtube gmail twitter snapchat linkedin quora reddit tiktok telegram android ios iphone
     ipad linux ubuntu macos github",
);

/// A name that ends in one of these is the same with and without "the".
pub static INSTITUTIONS: Words = Words::new(
    "kingdom nations union empire army navy tower ocean river war revolution system constitution university institute",
);
