//! A pinned process with its descendants, and what they have used.

use std::fmt::Display;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, set_child_subreaper, waitpid};
use tokio::time::{sleep, timeout};

use crate::Result;

/// The unit of the times in /proc, which Linux fixes whatever its own tick is.
const TICK: Duration = Duration::from_millis(10);
const START_LIMIT: Duration = Duration::from_secs(30);

/// Killed when dropped.
pub struct ProcessTree {
    root: Child,
    log: PathBuf,
}

impl ProcessTree {
    /// Runs `command` in `folder` with an environment that holds none of the user's keys or proxy settings.
    /// `core` is one number, or a list as `taskset` takes it.
    pub fn spawn(command: &[String], core: impl Display, folder: &Path) -> Result<Self> {
        set_child_subreaper(Some(getpid()))?;
        let log = folder.join(format!("core-{core}.log"));
        let output = File::create(&log)?;
        let root = Command::new("taskset")
            .args(["-c", &core.to_string()])
            .args(command)
            .current_dir(folder)
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .env("HOME", folder)
            .envs([("TOKIO_WORKER_THREADS", "1"), ("HF_HUB_OFFLINE", "1")])
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(output)
            .spawn()?;
        Ok(Self { root, log })
    }

    /// Repeats `probe` until it succeeds, the process exits, or it has had long enough to start.
    pub async fn wait_until<T>(&mut self, probe: impl AsyncFn() -> Result<T>) -> Result<T> {
        let deadline = Instant::now() + START_LIMIT;
        loop {
            let outcome = timeout(START_LIMIT, probe()).await.unwrap_or_else(|elapsed| Err(elapsed.into()));
            match (outcome, self.root.try_wait()?) {
                (_, Some(status)) => {
                    return Err(self.explain(&format!("it ended while starting, with {status}")).into());
                }
                (Ok(value), None) => return Ok(value),
                (Err(error), None) if Instant::now() > deadline => {
                    return Err(self.explain(&format!("it is not ready after {START_LIMIT:?}: {error}")).into());
                }
                (Err(_), None) => sleep(Duration::from_millis(25)).await,
            }
        }
    }

    /// `problem`, followed by the last lines that the process printed.
    pub fn explain(&self, problem: &str) -> String {
        let log = fs::read_to_string(&self.log).unwrap_or_default();
        let lines: Vec<_> = log.lines().collect();
        format!("{problem}\n{}", lines[lines.len().saturating_sub(15)..].join("\n"))
    }

    /// A file or folder under /proc that describes the first process.
    #[allow(dead_code, reason = "not every benchmark needs it")]
    pub fn proc(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.root.id()).into()
    }

    /// User and system time, that of finished threads and children included.
    pub fn cpu_time(&self) -> Result<Duration> {
        Ok(TICK * self.members()?.iter().map(|member| member.ticks).sum())
    }

    pub fn resident_kib(&self) -> Result<f64> {
        let mut total = 0.0;
        for member in self.members()? {
            // Unlike the counters in `status`, this file is exact.
            let memory = fs::read_to_string(format!("/proc/{}/smaps_rollup", member.pid))?;
            let line = memory.lines().find_map(|line| line.strip_prefix("Rss:")).ok_or("smaps_rollup has no Rss")?;
            total += line.trim_end_matches("kB").trim().parse::<f64>()?;
        }
        Ok(total)
    }

    fn members(&self) -> Result<Vec<Stat>> {
        let all: Vec<_> = fs::read_dir("/proc")?
            .filter_map(|entry| Stat::read(entry.ok()?.file_name().to_str()?.parse().ok()?))
            .collect();
        let root = i32::try_from(self.root.id())?;
        let mut members = vec![Stat::read(root).ok_or("the process has ended")?];
        let mut visited = 0;
        while let Some(&Stat { pid, .. }) = members.get(visited) {
            members.extend(all.iter().filter(|stat| stat.parent == pid));
            visited += 1;
        }
        Ok(members)
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        // Once the root has been waited for, its number may belong to someone else.
        if !matches!(self.root.try_wait(), Ok(None)) {
            return;
        }
        // Parents come first, so each process is our own child by its turn. Waiting frees its ports for the next.
        for pid in self.members().unwrap_or_default().iter().filter_map(|member| Pid::from_raw(member.pid)) {
            let _ = kill_process(pid, Signal::KILL);
            let _ = waitpid(Some(pid), WaitOptions::empty());
        }
    }
}

#[derive(Clone, Copy)]
struct Stat {
    pid: i32,
    parent: i32,
    ticks: u32,
}

impl Stat {
    fn read(pid: i32) -> Option<Self> {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        // After the name, which may hold spaces: state, parent, nine others, then utime, stime, cutime and cstime.
        let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
        let ticks = fields.get(11..15)?.iter().map(|field| field.parse::<u32>().ok()).sum::<Option<_>>()?;
        Some(Self { pid, parent: fields.get(1)?.parse().ok()?, ticks })
    }
}
