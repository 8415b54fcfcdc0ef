//! What the plugins for long conversations keep, and what they cost: `cargo bench --bench conversations -- [PART…]`.
//! The parts are `compress`, `memory`, `drift` and `cost`. All but the last read the sets of questions in
//! `$TOKENWEIR_CORPUS/retrieval`. `--tuning` takes the documents that the weights were fitted on in place of the others, and
//! `--cases=N` only the first questions of each set.

mod corpus;
mod cost;
mod quality;
mod rig;

use tokenweir::plugin::Result;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let (flags, parts): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|word| word.starts_with("--"));
    let wants = |part: &str| parts.is_empty() || parts.iter().any(|named| named == part);
    if let Some(folder) = std::env::var_os("TOKENWEIR_CORPUS") {
        let mut sets = corpus::Set::all(folder.as_ref(), flags.iter().any(|flag| flag == "--tuning"))?;
        if let Some(most) = flags.iter().find_map(|flag| flag.strip_prefix("--cases=")).map(str::parse).transpose()? {
            sets.iter_mut().for_each(|set| set.cases.truncate(most));
        }
        if wants("compress") {
            quality::compress(&sets).await?;
        }
        if wants("memory") {
            quality::memory(&sets).await?;
        }
        if wants("drift") {
            quality::drift(&sets).await?;
        }
    } else if parts.iter().any(|part| part != "cost") {
        return Err("Only `cost` runs without the sets of questions. Set TOKENWEIR_CORPUS to their folder.".into());
    }
    if wants("cost") {
        cost::all().await?;
    }
    Ok(())
}
