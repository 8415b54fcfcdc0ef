//! A conversation as it is stored: one record for each request and its answer, in no dialect.

use serde::{Deserialize, Serialize};

use crate::plugin::talk::said;
use crate::plugin::{Output, Result};
use crate::wire::Endpoint;

const FORMAT: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Exchange {
    format: u32,
    /// `None` where tool results carry on the turn before.
    pub user: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub results: Vec<ToolResult>,
    pub answer: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<Call>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    pub id: String,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub id: String,
    pub name: String,
    pub arguments: String,
}

impl Exchange {
    pub fn new(user: Option<String>, results: Vec<ToolResult>) -> Self {
        Self { format: FORMAT, user, results, ..Self::default() }
    }

    pub fn read(record: &[u8]) -> Result<Self> {
        match serde_json::from_slice(record) {
            Ok(exchange @ Self { format: FORMAT, .. }) => Ok(exchange),
            _ => Err("the conversation is damaged, or a newer tokenweir stored it. Upgrade, or delete it.".into()),
        }
    }

    pub fn answered(self, answer: &Output, endpoint: Endpoint) -> Self {
        // The provider runs its own tools, so no result will come for them.
        let is_providers = |call: &crate::plugin::ToolCall| {
            call.id.starts_with("srvtoolu_")
                || call.id.starts_with("mcptoolu_")
                || endpoint == Endpoint::Responses && call.name.ends_with("_call") && !call.id.starts_with("call_")
        };
        let calls = answer.tool_calls().into_iter().filter(|call| !is_providers(call));
        let calls = calls.map(|call| Call { id: call.id, name: call.name, arguments: call.arguments }).collect();
        Self { answer: said(answer, endpoint), calls, ..self }
    }
}

/// The user's message, and all that followed until their next.
#[derive(Clone, Copy)]
pub struct Turn<'a> {
    pub user: &'a str,
    pub exchanges: &'a [Exchange],
}

impl<'a> Turn<'a> {
    pub fn all(exchanges: &'a [Exchange]) -> Vec<Self> {
        let runs = exchanges.chunk_by(|_, next| next.user.is_none());
        runs.filter_map(|exchanges| Some(Self { user: exchanges.first()?.user.as_deref()?, exchanges })).collect()
    }

    pub fn answer(self) -> String {
        let texts = self.exchanges.iter().map(|exchange| exchange.answer.as_str());
        texts.filter(|text| !text.trim().is_empty()).collect::<Vec<_>>().join("\n")
    }

    pub fn results(self) -> impl DoubleEndedIterator<Item = &'a ToolResult> {
        self.exchanges.iter().flat_map(|exchange| &exchange.results)
    }

    /// The turn up to the answer that made this call.
    pub fn until_call(self, id: &str) -> Option<Self> {
        let last = self.exchanges.iter().rposition(|exchange| exchange.calls.iter().any(|call| call.id == id))?;
        Some(Self { exchanges: &self.exchanges[..=last], ..self })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_format_is_read_and_a_later_one_is_refused() {
        let record = r#"{"format":1,"user":"Hi","answer":"","calls":[{"id":"c","name":"f","arguments":"{}"}]}"#;
        assert_eq!(serde_json::to_string(&Exchange::read(record.as_bytes()).unwrap()).unwrap(), record);
        assert!(Exchange::read(record.replace(":1", ":2").as_bytes()).unwrap_err().to_string().contains("newer"));
    }
}
