//! Drives one agent program: gives it a prompt, and takes its answer, its usage and its failure.

mod access;
mod adapter;
mod budget;
mod files;
mod prices;
mod programs;
pub mod prompt;
mod proxy;

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;

use access::Access;
pub use access::{check, credential_variables, stored_logins};
use adapter::{Adapter, ProgramReport};
pub use budget::Budget;
use budget::Spending;
use prices::Prices;
pub use prices::stand_in_charge;
use proxy::{Proxy, Session, Traffic};

use crate::base::describe;
use crate::event::{AgentCall, Exit, Failure, Note, Purpose, Reason, Recorder};
use crate::plan::{AgentChoice, NodeId, Policy};
use crate::process::{ChildResult, ChildSettings, Launcher};

pub struct Agents<'a> {
    policy: &'a Policy,
    launcher: &'a Launcher,
    recorder: &'a dyn Recorder,
    spending: Arc<Spending>,
    /// Started by the first call that needs it.
    proxy: OnceLock<Result<Proxy>>,
    versions: HashMap<&'static str, OnceLock<Option<String>>>,
    warned: Mutex<BTreeSet<String>>,
}

pub struct AgentRequest<'a> {
    pub purpose: Purpose,
    pub node: Option<&'a NodeId>,
    pub choice: AgentChoice<'a>,
    pub prompt: String,
    pub settings: ChildSettings,
    pub timeout: Duration,
}

pub struct AgentReply {
    pub ran: ChildResult,
    /// Its final message, masked.
    pub answer: String,
    /// The same as it was written, for the nodes that follow.
    pub unmasked_answer: Vec<u8>,
    pub failure: Option<Failure>,
}

/// What a policy's name for an agent program stands for.
#[derive(Clone, Copy)]
enum Program<'a> {
    BuiltIn(&'static Adapter),
    Custom(&'a str),
}

impl<'a> Agents<'a> {
    pub fn new(policy: &'a Policy, launcher: &'a Launcher, recorder: &'a dyn Recorder, budget: Budget) -> Self {
        Self {
            policy,
            launcher,
            recorder,
            spending: Arc::new(Spending::new(budget, Prices::of(policy))),
            proxy: OnceLock::new(),
            versions: programs::ALL.iter().map(|adapter| (adapter.name, OnceLock::new())).collect(),
            warned: Mutex::default(),
        }
    }

    pub fn budget_spent(&self) -> bool {
        self.spending.is_spent()
    }

    pub fn call(&self, mut request: AgentRequest) -> Result<AgentReply> {
        if self.budget_spent() {
            return Ok(AgentReply {
                ran: ChildResult::stopped(),
                answer: String::new(),
                unmasked_answer: Vec::new(),
                failure: Some(self.spending.failure()),
            });
        }
        let cli = request.choice.cli;
        let program = Program::named(self.policy, cli)?;
        let access = Access::find(self.policy, program, request.choice);
        let mut version = None;
        if let Program::BuiltIn(adapter) = program {
            version = self.version(adapter, &request);
            // A reviewer's worktree holds the change under review, whose author must not get to instruct it.
            if request.purpose != Purpose::Review {
                prompt::add_instructions(&mut request.prompt, &files::read(&request.settings, adapter.instructions));
            }
        }
        request.prompt = self.launcher.secrets.mask_text(&request.prompt);
        let prompt = self.recorder.keep(request.prompt.as_bytes())?;

        let session = self.open_session(&access)?;
        let outcome = self.run(program, &request, &access, session.as_ref());
        let traffic = session.map(Session::close).filter(|traffic| traffic.requests > 0);
        let metered = traffic.is_some();
        // What an interrupted call spent still belongs in the receipt, and counts when the run is resumed.
        let (ran, mut report, interruption) = match outcome {
            Ok((ran, report)) => (ran, report, None),
            Err(error) => (ChildResult::stopped(), ProgramReport::default(), Some(error)),
        };
        // An error is masked before it is shortened, which could cut a secret in two.
        if let Some((_, message)) = &mut report.error {
            *message = self.launcher.secrets.mask_text(message);
        }
        let traffic = traffic.unwrap_or_else(|| self.charge_claim(&report, request.choice));
        self.warn_of_unknown_prices(&traffic.unpriced_models)?;
        self.recorder.record(Note::AgentCalled(Box::new(AgentCall {
            purpose: request.purpose,
            node: request.node.cloned(),
            cli: cli.to_owned(),
            version,
            model: request.choice.model.map(str::to_owned).or(traffic.model),
            exit: ran.exit,
            prompt,
            stdout: self.recorder.keep(&ran.stdout)?,
            stderr: self.recorder.keep(&ran.stderr)?,
            usage: traffic.usage,
            metered,
        })))?;
        interruption.map_or(Ok(()), Err)?;

        let failure = traffic.failure.or_else(|| (ran.exit == Exit::Stopped).then(|| self.spending.failure()));
        let failure = failure.or_else(|| report.failure(cli, &ran)).map(|failure| Failure {
            message: self.launcher.secrets.mask_text(&failure.message),
            hint: if failure.reason == Reason::Auth { Some(access.help(program)) } else { failure.hint },
            ..failure
        });
        let answer = self.launcher.secrets.mask_text(&report.answer);
        let unmasked_answer = match program {
            Program::Custom(_) => ran.unmasked_stdout.clone(),
            Program::BuiltIn(_) => report.answer.into_bytes(),
        };
        Ok(AgentReply { ran, answer, unmasked_answer, failure })
    }

    fn open_session(&self, access: &Access) -> Result<Option<Session<'_>>> {
        let Access::Proxied { upstream, .. } = access else { return Ok(None) };
        let proxy = self.proxy.get_or_init(Proxy::start).as_ref();
        let proxy = proxy.map_err(|error| anyhow::anyhow!("cannot start the model proxy: {}", describe(error)))?;
        proxy.open(upstream.clone(), Arc::clone(&self.spending), self.launcher.sandbox.cuts_network()).map(Some)
    }

    fn run(
        &self,
        program: Program,
        request: &AgentRequest,
        access: &Access,
        session: Option<&Session>,
    ) -> Result<(ChildResult, ProgramReport)> {
        let AgentRequest { choice, prompt, timeout, .. } = request;
        let granted = self.policy.clis.get(choice.cli).map_or(&[][..], |cli| &cli.secrets);
        let mut settings = request.settings.clone().granted(granted);
        access.equip(&mut settings, session);
        let stop = || self.spending.is_overdue() || session.is_some_and(Session::has_failed);
        let start = |argv, settings: &ChildSettings| {
            self.launcher.run(argv, prompt.clone().into_bytes(), settings, *timeout, &stop)
        };
        match program {
            Program::Custom(command) => {
                settings.set("PARAPH_MODEL", choice.model.unwrap_or_default());
                settings.set("PARAPH_EFFORT", choice.effort.unwrap_or_default());
                let ran = start(Launcher::shell_argv(command), &settings)?;
                let answer = String::from_utf8_lossy(&ran.stdout).into_owned();
                Ok((ran, ProgramReport { answer, ..ProgramReport::default() }))
            }
            Program::BuiltIn(adapter) => {
                let values = [
                    ("model", choice.model.or(access.default_model()).map(str::to_owned)),
                    ("effort", choice.effort.map(str::to_owned)),
                    ("origin", session.map(|session| session.origin.clone())),
                    ("usd_left", session.is_none().then(|| format!("{:.2}", self.spending.usd_left().max(0.01)))),
                ];
                adapter.run(settings, prompt, access, &values, start)
            }
        }
    }

    /// With no request seen, the program's own word is all there is. It still counts against the budget.
    fn charge_claim(&self, report: &ProgramReport, choice: AgentChoice) -> Traffic {
        let model = choice.model.or(report.model.as_deref());
        let usage = report.usage(|tokens| self.spending.prices.apply(model.unwrap_or_default(), tokens));
        self.spending.charge(model.unwrap_or_default(), usage);
        let unpriced = model.filter(|_| usage.unpriced && usage.tokens() > 0);
        let unpriced_models = unpriced.map(str::to_owned).into_iter().collect();
        Traffic { usage, model: report.model.clone(), unpriced_models, ..Traffic::default() }
    }

    fn version(&self, adapter: &Adapter, request: &AgentRequest) -> Option<String> {
        self.versions
            .get(adapter.name)?
            .get_or_init(|| adapter.version(self.launcher, &request.settings, request.timeout))
            .clone()
    }

    fn warn_of_unknown_prices(&self, models: &BTreeSet<String>) -> Result<()> {
        let mut warned = self.warned.lock();
        for model in models.iter().filter(|model| warned.insert((*model).clone())) {
            let effect = match prices::has_stand_in(model) {
                true => "the budget counts it as a costly model",
                false => "only `max_tokens` limits it",
            };
            let message = format!("the price of `{model}` is unknown, so {effect}; add it to `prices` in the policy");
            self.recorder.record(Note::Warning { message })?;
        }
        Ok(())
    }
}
