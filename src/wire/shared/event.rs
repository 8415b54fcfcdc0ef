//! What a provider's answer says, piece by piece. A whole answer is read as the same pieces.

use smallvec::SmallVec;

use super::Text;
use super::read::Field;
use super::seal::{Seal, SealKind};
use crate::wire::json::Json;
use crate::wire::state::StateId;
use crate::wire::{Reading, TextWeight};

#[derive(Debug)]
pub enum Event<'a> {
    Start {
        id: Text<'a>,
        model: Text<'a>,
    },
    Text(Text<'a>),
    Refusal(Text<'a>),
    Thought(Text<'a>),
    /// Ends the reasoning before it, if there is any.
    Seal(Seal<'a>),
    /// One of OpenRouter's `reasoning_details` that holds a signature.
    Detail(Json<'a>),
    Call(CallPiece<'a>),
    /// The rest of this frame repeats what deltas should have said, and counts only if they did not.
    Recap,
    /// With the stop sequence that was met, if one was.
    Stop(Stop, Text<'a>),
}

pub type Events<'a> = SmallVec<[Event<'a>; 4]>;

/// Any part of a tool call.
#[derive(Debug, Default)]
pub struct CallPiece<'a> {
    /// What the provider tells parallel calls apart by.
    pub slot: Option<u64>,
    pub id: Text<'a>,
    pub name: Text<'a>,
    /// A fragment in a string, or the whole object.
    pub arguments: Field<'a>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stop {
    #[default]
    End,
    Length,
    ToolCalls,
    Filtered,
}

/// Adds the events' size to the estimate of the output, notes their signatures, and says whether they hold any content.
pub fn weigh(events: &[Event<'_>], reading: &mut Reading) -> bool {
    let mut content = false;
    for event in events {
        let weight = match event {
            Event::Text(text) | Event::Refusal(text) | Event::Thought(text) if !text.is_empty() => text.weight(),
            Event::Call(piece) => piece.arguments.0.map(Json::weight).unwrap_or_default(),
            // These reach an Anthropic client unwrapped, so only a record can tell their issuer.
            Event::Seal(seal) if seal.kind == SealKind::Claude => {
                reading.issued.push(StateId::of(&seal.payload.decoded()));
                content = true;
                continue;
            }
            Event::Seal(_) | Event::Detail(_) | Event::Stop(..) => {
                content = true;
                continue;
            }
            _ => continue,
        };
        content = true;
        reading.output += weight.max(TextWeight::of_tokens(1));
    }
    content
}
