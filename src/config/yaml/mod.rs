//! Reads YAML into the configuration's types.
//!
//! It goes through a tree of our own so that included files can be merged, `${NAME}` works in any value, quoted or
//! not, and every value keeps its file and line.

mod de;
mod env;
mod schema;
mod tree;

pub(super) use de::current_place;
pub use de::{JsonText, Shape};
pub use env::Environment;
pub use schema::json_schema;
pub(crate) use tree::{Node, Value};
