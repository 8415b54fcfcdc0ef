//! AWS Signature Version 4, as Bedrock wants it.

use http::header::AUTHORIZATION;
use http::{HeaderName, HeaderValue};
use jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode, utf8_percent_encode};
use ring::digest::{SHA256, digest};
use ring::hmac;

use crate::config::AwsCredentials;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const RESERVED_IN_PATH: &AsciiSet = &RESERVED.remove(b'/');

pub struct Signer {
    pub region: String,
    pub credentials: AwsCredentials,
}

impl Signer {
    /// The headers that sign a POST. `target` is its path and query, as they are sent.
    pub fn sign(&self, host: &str, target: &str, body: &[u8], now: Timestamp) -> Vec<(HeaderName, HeaderValue)> {
        let AwsCredentials { access_key_id, secret_access_key, session_token } = &self.credentials;
        let time = now.strftime("%Y%m%dT%H%M%SZ").to_string();
        let scope = format!("{}/{}/bedrock/aws4_request", now.strftime("%Y%m%d"), self.region);

        let mut signed = vec![("host", host), ("x-amz-date", &time)];
        signed.extend(session_token.iter().map(|token| ("x-amz-security-token", token.expose())));
        let names = signed.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(";");
        let lines: String = signed.iter().map(|(name, value)| format!("{name}:{value}\n")).collect();
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        // The path is encoded already, and every service but S3 encodes it once more.
        let (path, query) = (utf8_percent_encode(path, RESERVED_IN_PATH), canonical_query(query));
        let request = format!("POST\n{path}\n{query}\n{lines}\n{names}\n{}", hash(body));

        let statement = format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{}", hash(request.as_bytes()));
        let root = format!("AWS4{}", secret_access_key.expose()).into_bytes();
        let signature = hex::encode(scope.split('/').chain([statement.as_str()]).fold(root, |key, part| {
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), part.as_bytes()).as_ref().to_vec()
        }));
        let authorization = format!(
            "AWS4-HMAC-SHA256 Credential={}/{scope}, SignedHeaders={names}, Signature={signature}",
            access_key_id.expose()
        );
        let added = signed.into_iter().skip(1).map(|(name, value)| (HeaderName::from_static(name), value));
        let added = added.chain([(AUTHORIZATION, authorization.as_str())]);
        added.filter_map(|(name, value)| Some((name, value.parse().ok()?))).collect()
    }
}

fn hash(bytes: &[u8]) -> String {
    hex::encode(digest(&SHA256, bytes))
}

fn canonical_query(query: &str) -> String {
    let recode = |text| percent_encode(&percent_decode_str(text).collect::<Vec<_>>(), RESERVED).to_string();
    let pairs = query.split('&').filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    let mut pairs: Vec<_> = pairs.map(|(name, value)| [recode(name), recode(value)]).collect();
    pairs.sort();
    pairs.iter().map(|pair| pair.join("=")).collect::<Vec<_>>().join("&")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Secret;

    #[test]
    fn signatures_match_those_of_botocore() {
        for (token, target, signature) in [
            (
                None,
                "/model/us.anthropic.claude-haiku-4-5-v1%3A0/converse",
                "26d506fc0f82ad9b8016bd517865c3281ab8e93478192f9630709f51ce60bf9c",
            ),
            (
                Some("session/token+1="),
                "/model/arn%3Aaws%3Abedrock%3A%3A1%3Aprofile%2Fx/converse-stream?b=2%203&a=1&a-b=",
                "823b4cd2bc1e0258f24e2a58a21fdf2ea2835be779f535af03aebef348fcd66e",
            ),
        ] {
            let secret = |text| Secret::new(text).unwrap();
            let credentials = AwsCredentials {
                access_key_id: secret("EXAMPLEKEYID"),
                secret_access_key: secret("example/secret+key"),
                session_token: token.map(secret),
            };
            let (host, now) = ("bedrock-runtime.eu-west-1.amazonaws.com", "2026-01-02T03:04:05Z".parse().unwrap());
            let signer = Signer { region: "eu-west-1".into(), credentials };
            let (_, authorization) = signer.sign(host, target, r#"{"text":"你好"}"#.as_bytes(), now).pop().unwrap();
            assert!(
                authorization.to_str().unwrap().ends_with(&format!(", Signature={signature}")),
                "{authorization:?}"
            );
        }
    }
}
