//! The priority that a client asks for.

use http::{HeaderMap, HeaderName, StatusCode};

use crate::config::Priority;
use crate::wire::ApiError;

static HEADER: HeaderName = HeaderName::from_static("x-tokenweir-priority");

/// A client may lower its tenant's priority. Asking for a higher one changes nothing.
pub fn asked_priority(tenants: Priority, headers: &HeaderMap) -> Result<Priority, ApiError> {
    let Some(value) = headers.get(&HEADER) else { return Ok(tenants) };
    let number = value.to_str().ok().and_then(|text| text.parse::<u64>().ok());
    number.and_then(|number| Priority::try_from(number).ok()).map(|asked| asked.max(tenants)).ok_or_else(|| {
        let message = format!("`{HEADER}` is not a priority. Send a number from 1 (first) to 5 (last), or no header.");
        ApiError::new(StatusCode::BAD_REQUEST, "invalid_priority", message)
    })
}
