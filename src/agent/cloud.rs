//! The clouds that an agent program can reach by itself, with the cloud's own credentials and without the proxy.

use crate::plan::Policy;
use crate::process::variable;

/// One cloud, for one program.
pub struct Cloud {
    pub name: &'static str,
    cli: &'static str,
    /// The variable that sends the program to this cloud.
    switch: &'static str,
    /// The variables that usually hold the credentials, in words.
    credentials: &'static str,
}

const AWS: &str = "AWS_BEARER_TOKEN_BEDROCK, or AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN";
const GOOGLE: &str = "GOOGLE_APPLICATION_CREDENTIALS";

const CLOUDS: &[Cloud] = &[
    Cloud { name: "Bedrock", cli: "claude", switch: "CLAUDE_CODE_USE_BEDROCK", credentials: AWS },
    Cloud { name: "Bedrock", cli: "claude", switch: "CLAUDE_CODE_USE_MANTLE", credentials: AWS },
    Cloud { name: "Vertex", cli: "claude", switch: "CLAUDE_CODE_USE_VERTEX", credentials: GOOGLE },
    Cloud {
        name: "Foundry",
        cli: "claude",
        switch: "CLAUDE_CODE_USE_FOUNDRY",
        credentials: "ANTHROPIC_FOUNDRY_API_KEY",
    },
    Cloud { name: "Vertex", cli: "gemini", switch: "GOOGLE_GENAI_USE_VERTEXAI", credentials: GOOGLE },
];

impl Cloud {
    /// Finds the cloud to which the policy sends a built-in program.
    pub fn in_use(policy: &Policy, cli: &str) -> Option<&'static Self> {
        CLOUDS.iter().find(|cloud| cloud.cli == cli && is_on(given_value(policy, cli, cloud.switch)))
    }

    /// Finds a cloud that paraph's own environment chooses for a program, and of which the policy says nothing.
    pub fn withheld(policy: &Policy, cli: &str) -> Option<&'static Self> {
        let is_withheld = |switch| is_on(variable(switch)) && given_value(policy, cli, switch).is_none();
        CLOUDS.iter().find(|cloud| cloud.cli == cli && is_withheld(cloud.switch))
    }

    pub fn how_to_pass_on(&self) -> String {
        let Self { name, cli, switch, .. } = self;
        format!(
            "{switch} is set, and `{cli}` does not get it; to use {name}, list it in the policy's `env`, \
             and the credentials in `clis.{cli}.secrets`"
        )
    }

    pub fn hint_for_refusal(&self) -> String {
        format!(
            "check that `clis.{}.secrets` grants valid credentials for {}: {}",
            self.cli, self.name, self.credentials
        )
    }
}

/// Returns the value of a variable that the policy gives to a program, by its `env` or as a secret.
pub fn given_value(policy: &Policy, cli: &str, name: &str) -> Option<String> {
    if policy.clis.get(cli).is_some_and(|cli| cli.secrets.iter().any(|secret| secret == name)) {
        return variable(name);
    }
    let written = policy.env.0.iter().find(|written| written.name == name)?;
    written.value.clone().or_else(|| variable(name))
}

fn is_on(value: Option<String>) -> bool {
    value.is_some_and(|value| ["1", "true", "yes", "on"].contains(&value.trim().to_lowercase().as_str()))
}
