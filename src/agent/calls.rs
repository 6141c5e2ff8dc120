//! One call of an agent, from the prompt to the note in the log.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Result, bail};
use parking_lot::Mutex;

use super::access::ModelAccess;
use super::adapter::{Adapter, Call, Connection};
use super::budget::{Budget, Spending};
use super::built_in::{self, FinishedCall};
use super::prices::{self, Prices};
use super::programs::{self, Program};
use super::proxy::{CallTotals, Proxy, ProxySession};
use super::report::ProgramReport;
use super::{files, prompt};
use crate::base::describe;
use crate::event::{AgentCall, Exit, Failure, Note, Purpose, Reason, Recorder};
use crate::plan::{AgentChoice, NodeId, Policy};
use crate::process::{ChildResult, ChildSettings, Launcher};

/// Calls the agents of one run, which share a budget and a proxy.
pub struct Agents<'a> {
    policy: &'a Policy,
    launcher: &'a Launcher,
    recorder: &'a dyn Recorder,
    spending: Arc<Spending>,
    /// The proxy is started by the first call that needs it.
    proxy: OnceLock<Result<Proxy>>,
    /// The version of each built-in program, which is asked for once.
    versions: HashMap<&'static str, OnceLock<Option<String>>>,
    /// The models whose unknown price the user has been warned of.
    warned_models: Mutex<BTreeSet<String>>,
}

pub struct AgentRequest<'a> {
    pub purpose: Purpose,
    pub node: Option<&'a NodeId>,
    pub choice: AgentChoice<'a>,
    pub prompt: String,
    pub settings: ChildSettings,
    /// The worktree from which the project's instruction files are read, if that is not the agent's own.
    pub instructions_from: Option<ChildSettings>,
    pub timeout: Duration,
}

pub struct AgentReply {
    pub ran: ChildResult,
    /// The agent's final message, masked.
    pub answer: String,
    /// The final message as it was written, for the nodes that follow.
    pub unmasked_answer: Vec<u8>,
    pub failure: Option<Failure>,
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
            warned_models: Mutex::default(),
        }
    }

    pub fn budget_spent(&self) -> bool {
        self.spending.is_spent()
    }

    /// Runs an agent program, charges the budget, and records the call. Once the budget is spent, nothing runs.
    pub fn call(&self, mut request: AgentRequest) -> Result<AgentReply> {
        if self.budget_spent() {
            return Ok(AgentReply {
                ran: ChildResult::stopped(),
                answer: String::new(),
                unmasked_answer: Vec::new(),
                failure: Some(self.spending.failure()),
            });
        }
        let AgentChoice { cli, model, .. } = request.choice;
        let program = Program::named(self.policy, cli)?;
        let access = ModelAccess::find(self.policy, cli, program, model);
        let mut version = None;
        if let Program::BuiltIn(adapter) = program {
            version = self.version(adapter, &request);
            let worktree = request.instructions_from.as_ref().unwrap_or(&request.settings);
            prompt::add_instructions(&mut request.prompt, &files::read_instructions(worktree, adapter.instructions));
        }
        request.prompt = self.launcher.secrets.mask_text(&request.prompt);
        let prompt = self.recorder.keep(request.prompt.as_bytes())?;

        let session = self.open_session(&access)?;
        let outcome = self.run(program, &request, &access, session.as_ref());
        // What an interrupted call spent still belongs in the receipt, and counts when the run is resumed.
        let unfinished = FinishedCall { ran: ChildResult::stopped(), report: ProgramReport::default() };
        let FinishedCall { ran, report } = outcome.as_ref().unwrap_or(&unfinished);
        let has_key = access.has_key(self.policy, cli);
        let mut totals = match session.map(ProxySession::close) {
            Some(totals) if totals.requests > 0 => totals,
            _ => self.charge_claim(report, model, has_key),
        };
        // A program that was killed has reported only a part of what it used.
        totals.usage.unpriced |= totals.requests == 0 && matches!(ran.exit, Exit::TimedOut | Exit::Stopped);
        self.warn_of_unknown_prices(&totals.unpriced_models, has_key)?;
        self.recorder.record(Note::AgentCalled(Box::new(AgentCall {
            purpose: request.purpose,
            node: request.node.cloned(),
            cli: cli.to_owned(),
            version,
            model: model.map(str::to_owned).or(totals.model),
            exit: ran.exit,
            prompt,
            stdout: self.recorder.keep(&ran.stdout)?,
            stderr: self.recorder.keep(&ran.stderr)?,
            usage: totals.usage,
            metered: totals.requests > 0,
        })))?;

        let mut finished = outcome?;
        let mut failure = totals.failure.or_else(|| self.program_failure(cli, &mut finished));
        if let Some(failure) = &mut failure {
            failure.message = self.launcher.secrets.mask_text(&failure.message);
            if failure.reason == Reason::Auth {
                failure.hint = Some(access.hint_for_refusal(program));
            }
        }
        let FinishedCall { ran, report } = finished;
        let answer = self.launcher.secrets.mask_text(&report.answer);
        let unmasked_answer = match program {
            Program::Custom(_) => ran.unmasked_stdout.clone(),
            Program::BuiltIn(_) => report.answer.into_bytes(),
        };
        Ok(AgentReply { ran, answer, unmasked_answer, failure })
    }

    /// Opens a port on the proxy for one call, if that is how the program reaches its model.
    fn open_session(&self, access: &ModelAccess) -> Result<Option<ProxySession<'_>>> {
        let ModelAccess::Proxied { provider, .. } = access else { return Ok(None) };
        let proxy = match self.proxy.get_or_init(Proxy::start) {
            Ok(proxy) => proxy,
            Err(error) => bail!("cannot start the model proxy: {}", describe(error)),
        };
        let needs_socket = self.launcher.sandbox.cuts_network();
        Ok(Some(proxy.open(provider.clone(), Arc::clone(&self.spending), needs_socket)?))
    }

    fn run(
        &self,
        program: Program,
        request: &AgentRequest,
        access: &ModelAccess,
        session: Option<&ProxySession>,
    ) -> Result<FinishedCall> {
        let AgentRequest { choice, prompt, timeout, .. } = request;
        let mut settings = request.settings.clone();
        if let Some(cli) = self.policy.clis.get(choice.cli) {
            settings = settings.granted(&cli.secrets);
        }
        settings = access.grant_to(settings, session);
        let stop = || self.spending.is_overdue() || session.is_some_and(ProxySession::has_failed);
        let start = |argv, settings: &ChildSettings| {
            self.launcher.run(argv, prompt.clone().into_bytes(), settings, *timeout, &stop)
        };
        match program {
            Program::Custom(command) => {
                settings.set("PARAPH_MODEL", choice.model.unwrap_or_default());
                settings.set("PARAPH_EFFORT", choice.effort.unwrap_or_default());
                let ran = start(Launcher::shell_argv(command), &settings)?;
                let answer = String::from_utf8_lossy(&ran.stdout).into_owned();
                Ok(FinishedCall { ran, report: ProgramReport { answer, ..ProgramReport::default() } })
            }
            Program::BuiltIn(adapter) => {
                let connection = match (session, access) {
                    (Some(session), _) => Connection::Proxy { origin: session.origin() },
                    (None, ModelAccess::Login(_)) => Connection::Login,
                    (None, _) => Connection::Unaided,
                };
                let call = Call {
                    model: choice.model.or(access.default_model()),
                    effort: choice.effort,
                    connection,
                    usd_left: self.spending.usd_left(),
                    temp: &request.settings.temp,
                };
                built_in::run(adapter, &call, prompt, access.stored_login(), settings, start)
            }
        }
    }

    /// Describes how a program failed, when the proxy had no reason to stop it.
    fn program_failure(&self, cli: &str, finished: &mut FinishedCall) -> Option<Failure> {
        if finished.ran.exit == Exit::Stopped {
            return Some(self.spending.failure());
        }
        // An error is masked before it is shortened, which could cut a secret in two.
        if let Some(error) = &mut finished.report.error {
            error.message = self.launcher.secrets.mask_text(&error.message);
        }
        finished.report.failure(cli, &finished.ran)
    }

    /// Charges the budget with the usage that a program claims, for a call of which the proxy saw no request.
    fn charge_claim(&self, report: &ProgramReport, chosen_model: Option<&str>, has_key: bool) -> CallTotals {
        let model = chosen_model.or(report.model.as_deref());
        let usage = report.usage(|tokens| self.spending.prices.apply(model.unwrap_or_default(), tokens, has_key));
        self.spending.charge(usage);
        let mut totals = CallTotals { usage, model: report.model.clone(), ..CallTotals::default() };
        if let Some(model) = model
            && usage.unpriced
            && usage.tokens() > 0
        {
            totals.unpriced_models.insert(model.to_owned());
        }
        totals
    }

    fn version(&self, adapter: &Adapter, request: &AgentRequest) -> Option<String> {
        let ask = || built_in::version(adapter, self.launcher, &request.settings, request.timeout);
        self.versions.get(adapter.name)?.get_or_init(ask).clone()
    }

    /// Warns of each of these models once in a run.
    fn warn_of_unknown_prices(&self, models: &BTreeSet<String>, has_key: bool) -> Result<()> {
        let mut warned_models = self.warned_models.lock();
        for model in models {
            if !warned_models.insert(model.clone()) {
                continue;
            }
            let effect = if prices::has_stand_in(model, has_key) {
                "the budget counts it as a costly model"
            } else {
                "only `max_tokens` limits it"
            };
            let message = format!("the price of `{model}` is unknown, so {effect}; add it to `prices` in the policy");
            self.recorder.record(Note::Warning { message })?;
        }
        Ok(())
    }
}
