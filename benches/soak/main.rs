//! Endurance, through the real binary. Each part prints its figures, and fails if one is out of bounds.
//! docs/benchmarks.md says what they are.

mod audit;
mod crowd;
mod mixed;
mod overload;
mod providers;
#[path = "../rig/mod.rs"]
mod rig;
mod visits;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

fn main() -> std::process::ExitCode {
    rig::main(async |rig| {
        if rig.wants("mixed") {
            mixed::run(rig).await?;
        }
        if rig.wants("crowd") {
            crowd::run(rig).await?;
        }
        if rig.wants("overload") {
            overload::run(rig).await?;
        }
        Ok(())
    })
}

fn check(holds: bool, claim: &str) -> Result<()> {
    if !holds {
        return Err(format!("it is not so that {claim}").into());
    }
    println!("ok: {claim}");
    Ok(())
}
