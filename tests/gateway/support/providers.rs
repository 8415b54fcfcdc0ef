//! Simulated providers on loopback.

use std::net::{Ipv4Addr, SocketAddr};

use tokenweir::simulator::Options;
use tokio::net::TcpSocket;

use super::{Answer, Gate, Reply, Request, Simulator, Step, openai};

pub const ANY_PORT: (Ipv4Addr, u16) = (Ipv4Addr::LOCALHOST, 0);

/// A provider that records its requests.
pub async fn provider(behaviour: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Simulator {
    Simulator::start_with(ANY_PORT, Options { record: true, tls: None }, behaviour).await.unwrap()
}

pub async fn sound_provider() -> Simulator {
    provider(openai::answer).await
}

/// A provider that reports this usage for every call.
pub async fn charging_provider(input: u64, output: u64) -> Simulator {
    provider(move |request| Answer::to(request).usage(input, output).reply()).await
}

/// A provider that keeps its first call waiting until the gate opens, and answers the rest at once.
pub async fn holding_provider() -> (Simulator, Gate) {
    let gate = Gate::new();
    let held = gate.clone();
    let simulator = provider(move |request| {
        let reply = Answer::to(request).usage(10, 5).reply();
        if request.sequence == 0 { reply.before_header(Step::Wait(held.clone())) } else { reply }
    });
    (simulator.await, gate)
}

#[track_caller]
pub fn last_request(provider: &Simulator) -> Request {
    provider.requests().pop().expect("the provider received no request")
}

/// A port that refuses connections, and that no other test can take meanwhile.
pub struct ClosedPort(TcpSocket);

impl ClosedPort {
    pub fn new() -> Self {
        Self::at(ANY_PORT.into())
    }

    /// Kills the provider and keeps its port.
    pub async fn left_by(provider: &mut Simulator) -> Self {
        provider.kill().await;
        Self::at(provider.address())
    }

    fn at(address: SocketAddr) -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_reuseaddr(true).unwrap();
        socket.bind(address).unwrap();
        Self(socket)
    }
}

/// Anything that a configuration can name as a provider's `url`.
pub trait Upstream {
    fn base_url(&self) -> String;
}

impl Upstream for Simulator {
    fn base_url(&self) -> String {
        self.url()
    }
}

impl Upstream for ClosedPort {
    fn base_url(&self) -> String {
        format!("http://{}/v1", self.0.local_addr().unwrap())
    }
}

impl Upstream for String {
    fn base_url(&self) -> String {
        self.clone()
    }
}

/// Streams say "one", wait for the gate, and say " two". Every call uses 10 tokens and gives 5.
pub async fn pausing_provider() -> (Simulator, Gate) {
    let gate = Gate::new();
    let held = gate.clone();
    let simulator = provider(move |request| {
        let answer = Answer::to(request).usage(10, 5);
        if !answer.is_streamed() {
            return answer.reply();
        }
        answer.begin().send(answer.delta("one")).wait(&held).send(answer.delta(" two")).send(answer.ending())
    });
    (simulator.await, gate)
}
