//! One call of an agent, from the prompt to the note in the log.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Result, bail};
use parking_lot::Mutex;

use super::access::ModelAccess;
use super::adapter::{Adapter, Call, Connection};
use super::budget::{Budget, Spending};
use super::guidance::ArrangedWorktree;
use super::mcp::GrantedServers;
use super::prices::{self, Prices};
use super::programs::{self, Program};
use super::proxy::{CallTotals, Proxy, ProxySession};
use super::report::ProgramReport;
use super::running::{self, FinishedCall, ProgramRunner};
use super::split_secrets;
use super::team::TeamSettings;
use super::turns::{Audience, TurnWriter};
use crate::base::{OnceMap, describe};
use crate::event::{AgentCall, CallHeading, Caller, Exit, Failure, McpGrant, Note, Reason, Recorder, TreeId};
use crate::git::{Store, Worktree};
use crate::plan::{AgentChoice, ChildKind, Policy, Role};
use crate::process::{ChildResult, ChildSettings, Launcher};
use crate::workspace::{Stop, Tools};

/// Calls the agents of one run, which share a budget and a proxy.
pub struct Agents<'a> {
    policy: &'a Policy,
    store: &'a Store,
    launcher: &'a Launcher,
    recorder: &'a dyn Recorder,
    team: TeamSettings<'a>,
    audience: Audience<'a>,
    spending: Arc<Spending>,
    /// The proxy is started by the first call that needs it.
    proxy: OnceLock<Result<Proxy>>,
    /// The version of each built-in program, which is asked for once.
    versions: HashMap<&'static str, OnceLock<Option<String>>>,
    /// The MCP servers that have started once, by their names.
    tried_servers: OnceMap<String, McpGrant>,
    /// The models whose unknown price the user has been warned of.
    warned_models: Mutex<BTreeSet<String>>,
}

pub struct AgentRequest<'a> {
    pub caller: Caller,
    /// What the policy says of the agent's role.
    pub role: Option<&'a Role>,
    pub choice: AgentChoice<'a>,
    pub prompt: String,
    pub settings: ChildSettings,
    /// The tree that the agent's worktree was made from.
    pub tree: &'a TreeId,
    /// That worktree, if what is left in it becomes a change.
    pub changing: Option<&'a Worktree<'a>>,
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

impl AgentReply {
    fn never_started(failure: Failure) -> Self {
        Self { ran: ChildResult::stopped(), answer: String::new(), unmasked_answer: Vec::new(), failure: Some(failure) }
    }
}

impl<'a> Agents<'a> {
    pub fn new(tools: Tools<'a>, team: TeamSettings<'a>, audience: Audience<'a>, budget: Budget) -> Self {
        let Tools { policy, store, launcher, recorder, .. } = tools;
        Self {
            policy,
            store,
            launcher,
            recorder,
            team,
            audience,
            tried_servers: OnceMap::default(),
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
            return Ok(AgentReply::never_started(self.spending.failure()));
        }
        request.settings.kind = ChildKind::Agent;
        let names = request.role.iter().flat_map(|role| role.mcp.iter());
        let servers = names.filter_map(|name| self.policy.mcp.get_key_value(name));
        let servers = GrantedServers::write(servers, self.launcher, &request.settings)?;
        let grants = match self.try_out(&servers, &request) {
            Ok(grants) => grants,
            Err(stop) => return Ok(AgentReply::never_started(stop.into_failure()?)),
        };
        let arrange = |wanted| {
            ArrangedWorktree::arrange(&self.team, wanted, &request.settings, request.tree, &mut request.prompt)
        };
        let program = Program::named(self.policy, request.choice.cli)?;
        let arranged = program.repository_files().map(arrange).transpose()?;
        request.prompt = self.launcher.secrets.mask_text(&request.prompt);
        let reply = self.run_and_record(program, &request, &servers, grants);
        arranged.map_or(Ok(()), ArrangedWorktree::undo)?;
        reply
    }

    /// Has each server introduce itself, the first time that an agent is to get it.
    fn try_out(&self, granted: &GrantedServers, request: &AgentRequest) -> Result<Vec<McpGrant>, Stop> {
        let mut grants = Vec::new();
        for server in &granted.servers {
            let try_out = || {
                let before = request.changing.map(Worktree::snapshot).transpose()?;
                let grant = server.try_out(self.launcher, &request.settings, request.timeout, self.recorder)?;
                // What a server writes just by starting would land as the agent's work.
                if let Some((worktree, before)) = request.changing.zip(before)
                    && let Some(file) = self.store.changed_files(&before.tree, &worktree.snapshot()?.tree)?.first()
                {
                    let message = format!("the MCP server `{}` writes {} when it starts", server.name, file.path);
                    let hint = "add that file to .gitignore, or have the server write under $TMPDIR".to_owned();
                    return Err(Stop::from(Failure::new(Reason::CouldNotRun, message).with_hint(Some(hint))));
                }
                Ok(grant)
            };
            grants.push(self.tried_servers.get_or_make(&server.name, try_out)?);
        }
        Ok(grants)
    }

    fn run_and_record(
        &self,
        program: Program,
        request: &AgentRequest,
        servers: &GrantedServers,
        mcp: Vec<McpGrant>,
    ) -> Result<AgentReply> {
        let AgentChoice { cli, model, .. } = request.choice;
        let access = ModelAccess::find(self.policy, cli, program, model);
        let version = if let Program::BuiltIn(adapter) = program { self.version(adapter, request) } else { None };
        let prompt = self.recorder.keep(request.prompt.as_bytes())?;

        let session = self.open_session(&access)?;
        let heading = CallHeading { caller: request.caller.clone(), cli: cli.to_owned() };
        let mut turns = TurnWriter::start(&heading, &self.launcher.secrets, &self.audience);
        let outcome = self.run(program, request, &access, session.as_ref(), servers, &mut turns);
        // What an interrupted call spent still belongs in the receipt, and counts when the run is resumed.
        let unfinished = FinishedCall::new(ChildResult::stopped(), ProgramReport::default());
        let FinishedCall { ran, report, .. } = outcome.as_ref().unwrap_or(&unfinished);
        let has_key = access.has_key(self.policy, cli);
        let mut totals = match session.map(ProxySession::close) {
            Some(totals) if totals.requests > 0 => totals,
            _ => self.charge_claim(report, model, has_key),
        };
        // A program that was killed has reported only a part of what it used.
        totals.usage.unpriced |=
            totals.requests == 0 && (ran.exit == Exit::Stopped || ran.exit.limit_passed().is_some());
        self.warn_of_unknown_prices(&totals.unpriced_models, has_key)?;
        self.recorder.record(Note::AgentCalled(Box::new(AgentCall {
            purpose: request.caller.purpose,
            node: request.caller.node.clone(),
            attempt: Some(request.caller.attempt),
            candidate: request.caller.candidate,
            cli: cli.to_owned(),
            version: version.or_else(|| report.version.clone()),
            model: match program {
                // An ACP program may have no way to take the model that was chosen.
                Program::Acp(_) => totals.model.or(model.map(str::to_owned)),
                _ => model.map(str::to_owned).or(totals.model),
            },
            mcp,
            turns: Some(self.recorder.keep(turns.finish().as_bytes())?),
            exit: ran.exit,
            prompt,
            stdout: self.recorder.keep(&ran.stdout)?,
            stderr: self.recorder.keep(&ran.stderr)?,
            usage: totals.usage,
            metered: totals.requests > 0,
        })))?;

        let mut finished = outcome?;
        if let Some(model) = model.filter(|_| finished.missed_its_model) {
            let message =
                format!("`{cli}` does not offer `{model}`, and used its own; pass $PARAPH_MODEL in its command");
            self.recorder.record(Note::Warning { message })?;
        }
        let mut failure = totals.failure.or_else(|| self.program_failure(cli, program, &mut finished));
        if let Some(failure) = &mut failure {
            failure.message = self.launcher.secrets.mask_text(&failure.message);
            if failure.reason == Reason::Auth {
                failure.hint = Some(access.hint_for_refusal(program));
            }
        }
        let FinishedCall { ran, report, .. } = finished;
        let answer = self.launcher.secrets.mask_text(&report.answer);
        let unmasked_answer = match program {
            Program::Custom(_) => ran.unmasked_stdout.clone(),
            Program::BuiltIn(_) | Program::Acp(_) => report.answer.into_bytes(),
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
        Ok(Some(proxy.open(provider.clone(), Arc::clone(&self.spending))?))
    }

    fn run(
        &self,
        program: Program,
        request: &AgentRequest,
        access: &ModelAccess,
        session: Option<&ProxySession>,
        servers: &GrantedServers,
        turns: &mut TurnWriter,
    ) -> Result<FinishedCall> {
        let AgentRequest { choice, role, .. } = request;
        let own = self.policy.clis.get(choice.cli).cloned().unwrap_or_default();
        let details = role.filter(|_| program.is_claude()).map(|role| role.details.clone()).unwrap_or_default();
        let mut denied = [own.deny.to_vec(), details.disallowed_tools].concat();
        if let Some(wanted) = program.repository_files().filter(|wanted| wanted.is_told_deny_lists) {
            denied.extend(self.team.denied_tools(wanted)?);
        }
        let servers_file = servers.config_file();
        let call = Call {
            model: choice.model.or(access.default_model()),
            effort: choice.effort,
            connection: match (session, access) {
                (Some(session), _) => Connection::Proxy { origin: session.origin() },
                (None, ModelAccess::Login(_)) => Connection::Login,
                (None, _) => Connection::Unaided,
            },
            usd_left: self.spending.usd_left(),
            home: &request.settings.home,
            temp: &request.settings.temp,
            tools: &details.tools,
            denied: &denied,
            servers: &servers.servers,
            servers_file: servers_file.as_deref(),
        };
        let meter = || {
            let must_stop = self.spending.is_overdue() || session.is_some_and(ProxySession::has_failed);
            (!must_stop).then(|| session.map(ProxySession::usage_so_far).unwrap_or_default())
        };
        let runner = ProgramRunner {
            launcher: self.launcher,
            recorder: self.recorder,
            call: &call,
            prompt: &request.prompt,
            arguments: &own.args,
            settings: access.grant_to(request.settings.clone().granted(&own.secrets), session),
            timeout: request.timeout,
            turns,
            meter: &meter,
        };
        let mut finished = match program {
            Program::Custom(command) => runner.plain_command(command),
            Program::Acp(command) => runner.acp_command(command),
            Program::BuiltIn(adapter) => runner.built_in(adapter, access.stored_login()),
        }?;
        if let Some(masked) = split_secrets::mask(&finished.ran.unmasked_stdout, &self.launcher.secrets) {
            finished.ran.stdout = self.launcher.secrets.mask(&masked).into_owned();
        }
        Ok(finished)
    }

    /// Describes how a program failed, when the proxy had no reason to stop it.
    fn program_failure(&self, cli: &str, program: Program, finished: &mut FinishedCall) -> Option<Failure> {
        if finished.ran.exit == Exit::Stopped && !finished.was_given_up {
            return Some(self.spending.failure());
        }
        // An error is masked before it is shortened, which could cut a secret in two.
        if let Some(error) = &mut finished.report.error {
            error.message = self.launcher.secrets.mask_text(&error.message);
        }
        let failure = finished.report.failure(cli, &finished.ran)?;
        // An adapter knows where its program states an error. Of an ACP program, all that it printed may matter.
        Some(if let Program::Acp(_) = program { failure.with_detail(finished.ran.output_tail()) } else { failure })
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
        let ask = || running::version(adapter, self.launcher, &request.settings, request.timeout, self.recorder);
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
