//! A response's body, decoded. We ask for no encoding, but some providers gzip anyway.

use std::io::Write;

use bytes::Bytes;
use flate2::write::MultiGzDecoder;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH};

use super::{Exchange, Failure};
use crate::config::Size;

/// `Content-Length` is only a claim.
const MAX_RESERVED_AHEAD: usize = 32 << 20;

pub struct BodyReader {
    exchange: Box<Exchange>,
    gzip: Option<Box<MultiGzDecoder<Vec<u8>>>>,
}

impl BodyReader {
    pub fn new(exchange: Box<Exchange>) -> Result<Self, Failure> {
        let encoding =
            exchange.head()?.headers.get(CONTENT_ENCODING).map(|value| value.as_bytes().to_ascii_lowercase());
        let gzip = match encoding.as_deref() {
            None | Some(b"identity" | b"") => None,
            Some(b"gzip" | b"x-gzip") => Some(Box::new(MultiGzDecoder::new(Vec::new()))),
            Some(_) => return Err(Failure::Broken("a content encoding that was not asked for".into())),
        };
        Ok(Self { exchange, gzip })
    }

    /// Hands the next piece to `take`. Returns false at the end of the body. Cancel-safe.
    pub async fn read(&mut self, take: impl FnOnce(&[u8])) -> Result<bool, Failure> {
        let Some(piece) = self.exchange.read_body().await? else { return Ok(false) };
        match &mut self.gzip {
            None => take(&piece),
            Some(gzip) => {
                gzip.write_all(&piece)
                    .and_then(|()| gzip.flush())
                    .map_err(|error| Failure::Broken(format!("gzip: {error}")))?;
                take(&std::mem::take(gzip.get_mut()));
            }
        }
        Ok(true)
    }

    pub async fn read_to_end(mut self, limit: Size) -> Result<Bytes, Failure> {
        let announced =
            self.exchange.head()?.headers.get(CONTENT_LENGTH).and_then(|value| value.to_str().ok()?.parse().ok());
        let mut body = Vec::with_capacity(announced.map_or(0, |length: usize| length.min(MAX_RESERVED_AHEAD)));
        while self.read(|piece| body.extend_from_slice(piece)).await? {
            if body.len() > limit.0 {
                return Err(Failure::TooLarge(limit));
            }
        }
        Ok(body.into())
    }
}
