//! `tokenweir manual`: the man page and shell completions, made from the command line's own definition.

use std::io::stdout;

use clap::CommandFactory;
use clap_complete::Shell;

use super::Outcome;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write the man pages into a folder
    Pages { folder: std::path::PathBuf },
    /// Print completions for a shell
    Completions { shell: Shell },
}

pub fn run(command: Command) -> Outcome {
    let mut definition = super::Arguments::command().disable_help_subcommand(true);
    match command {
        Command::Pages { folder } => clap_mangen::generate_to(definition, folder)?,
        Command::Completions { shell } => clap_complete::generate(shell, &mut definition, "tokenweir", &mut stdout()),
    }
    Ok(())
}
