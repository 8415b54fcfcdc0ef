//! All of tokenweir, and one more plugin: `- max_question: { characters: 2000 }`.

use tokenweir::plugin::{self, Context, Hooks, Plugin, Result, Verdict, async_trait};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct MaxQuestion {
    characters: usize,
}

#[async_trait]
impl Plugin for MaxQuestion {
    fn hooks(&self) -> Hooks {
        Hooks::REQUEST
    }

    async fn on_request(&self, context: &mut Context<'_>) -> Result<Verdict> {
        let length = context.conversation().question().chars().count();
        if length > self.characters {
            return Ok(Verdict::reject(400, format!("Ask in at most {} characters.", self.characters)));
        }
        context.set_header("x-question-length", &length.to_string())?;
        Ok(Verdict::Continue)
    }
}

fn main() -> std::process::ExitCode {
    plugin::register("max_question", |setup| Ok(Box::new(setup.settings::<MaxQuestion>()?)));
    tokenweir::cli::main()
}
