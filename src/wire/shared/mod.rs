//! The form that every dialect translates to and from. It borrows from the source, and its strings stay escaped.

mod adjusted;
mod answer;
pub mod claude;
mod event;
pub mod names;
pub mod openai;
mod prompt;
pub mod read;
pub mod seal;
mod sequencer;
mod target;
mod text;
mod thinking;
mod tool;
pub mod write;

pub use answer::{Answer, Block, BlockKind, Frames, Writer};
pub use event::{CallPiece, Event, Events, Stop, weigh};
pub use prompt::{Cache, Entry, Format, Media, Outcome, Part, Prompt, Role, Source, turns};
pub use sequencer::{Sequencer, TOO_LARGE};
pub use target::{Target, Translation, Unsupported};
pub use text::Text;
pub use thinking::{Effort, Thinking};
pub use tool::{Arguments, Call, Tool, ToolChoice};
