//! Paths that are carried through unread: audio, images, files, batches, WebSockets and tool services.

use http::{Method, Version};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::support::*;

const ROUTE: &str = r#"{ paths: ["/v1/audio/*", "/v1/images/*", /v1/moderations, /v1/rerank, "/v1/files*", "/v1/batches*", "/v1/messages/batches*", /v1/realtime, /mcp], targets: [{ provider: main }] }"#;

/// One end of a connection, driven by hand.
struct Wire(TcpStream);

impl Wire {
    async fn send(&mut self, bytes: impl AsRef<[u8]>) {
        soon("the bytes to be taken", self.0.write_all(bytes.as_ref())).await.unwrap();
    }

    /// Reads up to and including `end`, and returns that in lower case.
    async fn until(&mut self, end: impl AsRef<[u8]>) -> String {
        let mut read = Vec::new();
        while !read.ends_with(end.as_ref()) {
            let byte = soon("more bytes", self.0.read_u8()).await;
            read.push(byte.unwrap_or_else(|_| panic!("it closed after {}", read.escape_ascii())));
        }
        String::from_utf8_lossy(&read).to_lowercase()
    }

    async fn until_closed(&mut self) {
        let _reset = soon("the connection to close", self.0.read_to_end(&mut Vec::new())).await;
    }
}

/// A gateway, with one call at a time for its tenant, in front of a bare socket.
async fn before_a_socket() -> (Gateway, TcpListener) {
    let listener = TcpListener::bind(ANY_PORT).await.unwrap();
    let setup = Setup::standard(&format!("http://{}/v1", listener.local_addr().unwrap())).first_route(ROUTE);
    (setup.tenant("limits: { concurrency: 1, max_wait: 0s }").start().await, listener)
}

/// Sends a request's header. Returns the client's end, the provider's, and the header as the provider got it.
async fn connect(gateway: &Gateway, listener: &TcpListener, line: &str, headers: &str) -> (Wire, Wire, String) {
    let mut client = Wire(TcpStream::connect(gateway.address()).await.unwrap());
    client
        .send(format!("{line} HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {SHOP_KEY}\r\n{headers}\r\n"))
        .await;
    let mut provider = Wire(soon("the gateway to connect", listener.accept()).await.unwrap().0);
    let header = provider.until("\r\n\r\n").await;
    assert_contains(&header, MAIN_KEY);
    assert_lacks(&header, SHOP_KEY);
    (client, provider, header)
}

#[tokio::test]
async fn an_upload_and_its_answer_both_stream() {
    // More than a write buffer, in which the tail of a body with a stated length may wait.
    let first = format!("first{}", ".".repeat(16_384 - 5));
    for (framing, sent, rest) in [
        ("content-length: 16389", first.as_str(), "-rest"),
        ("transfer-encoding: chunked", "5\r\nfirst\r\n", "5\r\n-rest\r\n0\r\n\r\n"),
    ] {
        let (gateway, listener) = before_a_socket().await;
        let headers = format!("content-type: multipart/form-data; boundary=b\r\n{framing}\r\n");
        let (mut client, mut provider, header) =
            connect(&gateway, &listener, "POST /v1/audio/transcriptions", &headers).await;
        assert_contains(&header, framing);
        client.send(sent).await;
        provider.until("first").await;
        client.send(rest).await;
        provider.until(if rest.ends_with('\n') { "0\r\n\r\n" } else { rest }).await;
        provider.send(format!("HTTP/1.1 200 OK\r\n{framing}\r\n\r\n{sent}")).await;
        client.until("first").await;
        provider.send(rest).await;
        client.until("-rest").await;
        assert_fields(&gateway.log(1).await[0], json!({"outcome": "ok", "tenant": "shop", "provider": "main"}));
    }
}

#[tokio::test]
async fn a_websocket_carries_frames_both_ways_holds_a_slot_and_ends_with_either_side() {
    const HANDSHAKE: &str = "connection: Upgrade\r\nupgrade: websocket\r\nsec-websocket-version: 13\r\nsec-websocket-key: dGhlIHNhbXBsZSBub25jZQ==\r\n";
    let (gateway, listener) = before_a_socket().await;
    for (round, client_leaves) in [true, false, true].into_iter().enumerate() {
        let (mut client, mut provider, header) =
            connect(&gateway, &listener, "GET /v1/realtime?model=voice", HANDSHAKE).await;
        for part in ["get /v1/realtime?model=voice ", "upgrade: websocket", "sec-websocket-key"] {
            assert_contains(&header, part);
        }
        // The first frame comes with the header, as `session.created` does.
        let accept = "HTTP/1.1 101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: websocket\r\nsec-websocket-accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n\r\n";
        provider.send([accept.as_bytes(), b"\x81\x05hello"].concat()).await;
        let accepted = client.until("\r\n\r\n").await;
        assert!(accepted.starts_with("http/1.1 101") && accepted.contains("sec-websocket-accept"), "{accepted}");
        assert_eq!(client.until("hello").await, "\u{fffd}\x05hello");
        for _ in 0..3 {
            client.send(b"\x81\x84\0\0\0\0ping").await;
            assert_eq!(provider.until("ping").await, "\u{fffd}\u{fffd}\0\0\0\0ping");
            provider.send(b"\x81\x04pong").await;
            assert_eq!(client.until("pong").await, "\u{fffd}\x04pong");
        }
        let refused = gateway.post("/v1/moderations", "{}").send().await;
        refused.assert_error(429);

        let (leaving, mut staying) = if client_leaves { (client, provider) } else { (provider, client) };
        drop(leaving);
        staying.until_closed().await;
        let log = gateway.log(2 * round + 2).await;
        assert_fields(log.last().unwrap(), json!({"status": 101, "outcome": "ok"}));
    }
}

#[tokio::test]
async fn a_refusal_during_an_upload_is_delivered_and_a_cut_download_is_not_passed_off_as_whole() {
    let (gateway, listener) = before_a_socket().await;
    let headers = "content-type: multipart/form-data; boundary=b\r\ncontent-length: 99999999\r\n";
    let (mut client, mut provider, _) = connect(&gateway, &listener, "POST /v1/files", headers).await;
    client.send("start").await;
    provider.send("HTTP/1.1 413 Too Large\r\ncontent-length: 4\r\n\r\nbig!").await;
    assert_contains(&client.until("big!").await, " 413 ");

    let (mut client, mut provider, _) = connect(&gateway, &listener, "GET /v1/audio/voices", "").await;
    provider.send("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n4\r\nhalf\r\n").await;
    client.until("half\r\n").await;
    drop(provider);
    assert!(soon("the connection to close", client.0.read_u8()).await.is_err());
}

#[tokio::test]
async fn large_bodies_cross_unchanged_on_either_http_version() {
    let echo = provider(|request| Reply::new(200).header("mcp-session-id", "s1").send(request.body.clone())).await;
    let body: Vec<u8> = (0..3_000_000u32).map(|at| (at % 251) as u8).collect();
    for (to_provider, version) in [("http1", Version::HTTP_11), ("http2", Version::HTTP_2)] {
        let setup = Setup::standard(&echo).first_route(ROUTE).provider(&format!("http: {to_provider}"));
        let mut gateway = setup.top("max_body: 1KiB").start().await;
        for builder in [client(), client().http2_prior_knowledge()] {
            gateway.client = builder.build().unwrap();
            for (path, bytes) in [("/v1/images/variations", &body[..]), ("/v1/rerank", &body[..9]), ("/mcp", &[])] {
                let response = gateway.post(path, bytes.to_vec()).header("mcp-session-id", "s1").send().await;
                assert!(response.status == 200 && response.body == bytes, "{path}: {response}");
                let sent = last_request(&echo);
                assert_eq!((&*sent.path, sent.version, sent.header("mcp-session-id")), (path, version, Some("s1")));
                assert_eq!(response.header("mcp-session-id"), "s1");
            }
            for method in [Method::GET, Method::HEAD, Method::DELETE] {
                assert_eq!(gateway.request(method, "/mcp").send().await.status, 200);
            }
        }
    }
}

/// Makes an object for each POST. A batch has an output file, and any file's content claims to be such a batch.
fn store(request: &Request) -> Reply {
    let body = match (&request.method, request.path.as_str()) {
        (&Method::POST, "/v1/responses") => return openai::answer(request),
        (&Method::POST, _) => json!({"id": format!("made-{:x}", fastrand::u64(..))}),
        (_, path) if path.starts_with("/v1/batches/") => json!({"output_file_id": "file-output"}),
        _ => json!({"id": "file-claimed", "output_file_id": "file-claimed"}),
    };
    Reply::json(200, body.to_string())
}

#[tokio::test]
async fn files_and_batches_belong_to_their_maker_and_stay_at_their_provider() {
    let (main, backup) = (provider(store).await, provider(store).await);
    let both = ROUTE.replace("{ provider: main }", "{ provider: main }, { provider: backup }");
    let setup = Setup::standard(&main).backup(&backup).first_route(&both).other_tenant("lab: { keys: [lab-key] }");
    let gateway =
        setup.first_route("{ model: chat, targets: [{ provider: main }, { provider: backup }] }").start().await;
    let id_of = |made: &Received| made.json()["id"].as_str().unwrap().to_owned();

    let upload =
        gateway.post("/v1/files", "--b--").header("content-type", "multipart/form-data; boundary=b").send().await;
    let file = id_of(&upload);
    let make_batch = gateway.post("/v1/batches", json!({"input_file_id": file}).to_string());
    let batch = id_of(&make_batch.clone().send().await);
    let input = json!([{"role": "user", "content": [{"type": "input_file", "file_id": file}]}]);
    for call in [
        gateway.get(&format!("/v1/files/{file}/content")),
        gateway.request(Method::DELETE, &format!("/v1/files/{file}")),
        gateway.call(Responses).with(json!({"input": input})),
        gateway.post("/v1/images/edits", json!({"images": [{"file_id": file}]}).to_string()),
        make_batch.clone().header("content-type", "multipart/form-data; boundary=b"),
        make_batch,
        gateway.get(&format!("/v1/batches/{batch}")),
        gateway.get("/v1/files/file-output/content"),
    ] {
        for _ in 0..2 {
            let response = call.clone().send().await;
            assert_eq!((response.status, response.provider()), (200, upload.provider()), "{response}");
        }
        let before = main.received() + backup.received();
        call.key("lab-key").send().await.assert_error(404);
        assert_eq!(main.received() + backup.received(), before);
    }
    gateway.get("/v1/files/file-claimed").send().await.assert_error(404);

    let path = format!("/v1/messages/batches/{}", id_of(&gateway.post("/v1/messages/batches", "{}").send().await));
    assert_eq!(gateway.get(&path).send().await.status, 200);
    gateway.get(&path).key("lab-key").send().await.assert_error(404);
}

#[tokio::test]
async fn the_tenants_request_limit_holds_and_the_providers_key_stays_hidden() {
    let main =
        provider(|request| openai::error([400, 401][request.sequence as usize], "bad", &format!("Not {MAIN_KEY}")))
            .await;
    let setup = Setup::standard(&main).first_route(ROUTE).tenant("limits: { requests: 2/day, max_wait: 0s }");
    let gateway = setup.start().await;
    let call = gateway.post("/v1/moderations", "{}");
    assert_eq!(call.clone().send().await.assert_error(400), "Not [redacted]");
    assert_contains(&call.clone().send().await.assert_error(502), "rejected the gateway's key");
    call.send().await.assert_error(429);
}
