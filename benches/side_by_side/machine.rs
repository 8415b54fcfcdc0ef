//! Where the benchmark runs: a network namespace of its own, and two cores.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{env, fs};

use rustix::process::{Resource, Rlimit, geteuid, getrlimit, setrlimit};

use crate::Result;

// Nothing else lives in the namespace, so ports can be fixed.
pub const PROVIDER: SocketAddr = loopback(8000);
pub const SPARE_PROVIDER: SocketAddr = loopback(8001);
pub const COLLECTOR: SocketAddr = loopback(4318);
pub const PROXY: SocketAddr = loopback(8080);
pub const ADMIN: SocketAddr = loopback(9090);

const ISOLATED: &str = "TOKENWEIR_BENCH_ISOLATED";

const fn loopback(port: u16) -> SocketAddr {
    SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), port)
}

#[derive(Clone, Copy)]
pub struct Cores {
    pub proxy: usize,
    pub load: usize,
}

/// Starts this program again in a namespace that has only loopback, and there pins it to the load's core.
pub fn isolate() -> Result<Cores> {
    if env::var_os(ISOLATED).is_none() {
        let mut unshare = Command::new("unshare");
        if !geteuid().is_root() {
            unshare.arg("--map-root-user");
        }
        let error =
            unshare.arg("--net").arg(env::current_exe()?).args(env::args_os().skip(1)).env(ISOLATED, "1").exec();
        return Err(format!("cannot run unshare, which util-linux provides: {error}").into());
    }
    run(Command::new("ip").args(["link", "set", "lo", "up"]))?;

    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;

    let cores = outermost_cores()?;
    run(Command::new("taskset").args(["-pc", &cores.load.to_string(), &std::process::id().to_string()]))?;
    Ok(cores)
}

fn outermost_cores() -> Result<Cores> {
    let status = fs::read_to_string("/proc/self/status")?;
    let list = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap_or_default().trim();
    let mut bounds = list.split([',', '-']);
    match (bounds.next(), bounds.next_back()) {
        (Some(first), Some(last)) => Ok(Cores { load: first.parse()?, proxy: last.parse()? }),
        _ => Err(format!("the benchmark needs two cores, and may use only core {list}").into()),
    }
}

fn run(command: &mut Command) -> Result<()> {
    let output = command.output().map_err(|error| format!("cannot run {command:?}: {error}"))?;
    if !output.status.success() {
        return Err(format!("{command:?} failed: {}", String::from_utf8_lossy(&output.stderr)).into());
    }
    Ok(())
}
