//! `sandbox.allow_hosts`, with servers of the test's own on loopback. No name here is ever looked up on the network.

use std::io::{BufRead, BufReader, Write};

use serde_json::json;

use crate::support::model::{Model, Script};
use crate::support::{BINARY, Output, Project, Run, Site, TESTS_GATE, assert_contains, refuse_system_call};

/// Loopback is not sent to the proxy unless a program insists.
const BY_PROXY: &str = "curl -fsSm20 --noproxy ''";

fn node(script: &str) -> String {
    format!("id: try, command: {}", json!(script))
}

fn allowing(hosts: &str) -> Project {
    let project = Project::new();
    project.policy(&format!("sandbox:\n  allow_hosts: {hosts}"), &[]);
    project
}

fn refused(run: &Run) -> Vec<String> {
    let in_receipt = run.statement()["predicate"]["refused_hosts"].clone();
    assert_eq!(in_receipt, run.summary["refused_hosts"]);
    let text = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
    in_receipt.as_array().unwrap().iter().map(|it| format!("{} {}", text(&it["list"]), text(&it["host"]))).collect()
}

#[test]
fn a_listed_port_is_reached_in_every_way_and_another_in_none() {
    let (listed, other) = (Site::start(), Site::start());
    let project = allowing(&format!("['{}']", listed.address));
    let ways = ["curl -fsSm20".to_owned(), BY_PROXY.to_owned(), format!("{BY_PROXY} --proxytunnel")];
    let script: String =
        ways.map(|way| format!("{way} {} || exit; ! {way} {} || exit\n", listed.address, other.address)).concat();

    let run = project.run(&[&node(&script)], &[], 0);

    assert_eq!(run.output("try"), "hello".repeat(3));
    assert_eq!(listed.requests(), ["get /"; 3]);
    assert!(other.heads().is_empty());
    assert_eq!(refused(&run), [format!("commands {}", other.address)]);
    let isolation = &run.statement()["predicate"]["isolation"];
    assert_eq!(isolation["allowed_hosts"]["agents"], json!([listed.address]));
    let enforced = isolation["enforced"].as_array().unwrap();
    assert!(enforced.contains(&json!("listed-hosts")) && !enforced.contains(&json!("network")));
}

#[test]
fn a_refusal_is_in_the_hint_and_in_every_view() {
    let database = Site::start();
    let project = allowing("[]");
    let script = format!("curl -fs {}; curl -fs https://pypi.org; curl -fs http://other.invalid:81", database.address);

    let run = project.run(&[&node(&script)], &[], 1);

    let hint = format!("add `pypi`, `other.invalid:81`, `{}` to `sandbox.allow_hosts` in the policy", database.address);
    assert_contains(&run.stderr, &hint);
    project.paraph(&["show", run.path()]).exits(0).says("refused pypi.org:443 (commands), other.invalid:81");
    assert_contains(&std::fs::read_to_string(run.evidence.join("report.html")).unwrap(), "pypi.org:443 (commands)");
    assert_contains(&run.statement()["predicate"]["isolation"]["enforced"].to_string(), r#""network""#);
}

#[test]
fn each_kind_of_child_has_its_own_list_and_an_agent_still_has_its_model() {
    let [all, setup, gates, agents, commands] = [(); 5].map(|()| Site::start().address);
    let model = Model::start(Script::say("Through."));
    let mut project = Project::new();
    project.set_env("OPENAI_API_KEY", "dummy-provider-key");
    let reaches = |own| {
        let tries = [all, setup, gates, agents, commands]
            .map(|site| format!("{} curl -fso /dev/null {site}", if site == own || site == all { "" } else { "!" }));
        tries.join(" && ")
    };
    let ask = r#"curl -fsS -H "authorization: Bearer $OPENAI_API_KEY" -d '{"model": "gpt-4o"}' $OPENAI_BASE_URL/chat/completions"#;
    let agent = format!("{} && {ask} > said.txt && ! curl -s {}", reaches(agents), model.url);
    let policy = json!({
        "sandbox": {"allow_hosts": {"all": all, "setup": [setup], "gates": [gates], "agents": [agents], "commands": [commands]}},
        "setup": reaches(setup),
        "gates": {"check": {"command": reaches(gates)}},
        "clis": {"a": {"command": agent, "api": "openai", "base_url": format!("{}/v1", model.url)}},
    });
    project.policy(&policy.to_string(), &[]);
    let nodes = [
        format!("@a, done_when: {}", json!(format!("test -s said.txt && {}", reaches(commands)))),
        node(&reaches(commands)),
    ];

    // On a fresh clone every site is in reach, so this run goes without that check.
    let summary = Output::of(&mut project.run_command(&[&nodes[0], &nodes[1]], &[]).0).exits(0).json();

    assert_eq!(model.keys(), ["dummy-provider-key"]);
    assert_contains(&summary["refused_hosts"].to_string(), &json!({"host": agents, "list": "setup"}).to_string());
}

#[test]
fn a_suite_has_its_own_ports_and_sockets_even_where_the_machine_uses_the_same() {
    let machines = Site::start();
    let mut project = allowing("[pypi]");
    project.set_env("PARAPH_LANDLOCK_ABI", 2);
    let script = format!(
        "curl -s 127.0.0.1:9 {0} 0.0.0.0:9 127.0.0.2:9; perl -MIO::Socket -e '
            my $server = IO::Socket::INET->new(LocalAddr => \"{0}\", Listen => 1) or die;
            IO::Socket::UNIX->new(Local => \"/tmp/own\", Listen => 1) or die;
            exec qw(curl -fsm20 {0}) unless fork;
            my $client = $server->accept; <$client>; print $client \"HTTP/1.0 200 OK\\r\\nContent-Length: 3\\r\\n\\r\\nown\"; wait'",
        machines.address
    );

    let run = project.run(&[&node(&script)], &[], 0);

    assert_eq!(run.output("try"), "own");
    assert!(machines.heads().is_empty() && refused(&run).is_empty());
}

#[test]
fn a_listed_name_leads_to_a_private_address_only_if_that_is_listed_too() {
    let site = Site::start();
    let by_name = format!("localhost:{}", site.address.port());
    let fetch = node(&format!("{BY_PROXY} {by_name}"));

    let run = allowing(&format!("['{by_name}']")).run(&[&fetch], &[], 1);

    assert!(site.heads().is_empty());
    assert_contains(&run.stderr, &format!("opens nothing, since it names a private address; write `{}`", site.address));
    assert_contains(&run.stderr, &format!("{by_name} (which leads to the private address {})", site.address));
    assert_eq!(allowing(&format!("['{by_name}', '{}']", site.address)).run(&[&fetch], &[], 0).output("try"), "hello");
}

#[test]
fn each_request_of_a_connection_is_checked_and_arrives_as_it_was_sent() {
    let (listed, other) = (Site::start(), Site::start());
    let project = allowing(&format!("['{}']", listed.address));
    let (to_listed, to_other) = (listed.address, other.address);
    let script = format!(
        "head -c 3000000 /dev/zero > big
        curl -sm20 --noproxy '' -H 'Expect:' -H 'Host: other.invalid' --proxy-user a:b --data-binary @big \
            -o first -o second -o third -w '%{{http_code}} %{{num_connects}} %{{size_download}}\n' \
            {to_listed}/a?b {to_listed} {to_other} | cut -c-13"
    );

    let run = project.run(&[&node(&script)], &[], 0);

    assert!(run.output("try").starts_with("200 1 3000005\n200 0 3000005\n"), "{}", run.output("try"));
    assert_eq!(listed.requests(), ["post /a?b", "post /"]);
    assert_contains(&listed.heads()[0], &format!("host: {to_listed}\r\n"));
    assert!(!listed.heads()[0].contains("proxy-") && other.heads().is_empty());
    assert_eq!(refused(&run), [format!("commands {to_other}")]);
}

#[test]
fn a_child_cannot_fill_the_evidence_with_names_or_put_a_secret_there() {
    let mut project = Project::new();
    project.set_env("TOKEN", "Dummy-Zq8vT31xLmPa0");
    project.policy("secrets: [TOKEN]\nsandbox: {allow_hosts: }", &[]);

    let run = project.run(&[&node("curl -fs http://$TOKEN.invalid 'http://name[1-70].invalid'")], &[], 1);

    assert!(!run.holds("Zq8vT31xLmPa0") && !run.holds("zq8vt31xlmpa0") && !run.stderr.contains("q8vT31"));
    assert_eq!(refused(&run).len(), 50);
    assert_eq!(run.events("hosts_refused")[0]["unnamed"], 21);
}

#[test]
fn a_shell_has_the_gates_list_and_says_what_was_refused() {
    let (listed, other) = (Site::start(), Site::start());
    let project = allowing(&format!("{{gates: ['{}']}}", listed.address));
    let script = project.write("../typed", format!("curl -fs {}; curl -fs {}", listed.address, other.address));

    let output =
        Output::of(project.command(BINARY).args(["shell", "--trust"]).stdin(std::fs::File::open(script).unwrap()));

    assert_eq!(output.stdout, "hello");
    output.says(&format!("add `{}` to `sandbox.allow_hosts.gates`", other.address));
}

#[test]
fn a_mistake_in_the_list_is_refused_with_its_remedy() {
    for (sandbox, remedy) in [
        ("allow_hosts: ['https://example.org']", "give only the host and its port"),
        ("allow_hosts: [example.org/simple]", "leave out the path"),
        ("allow_hosts: ['example.org:http']", "one port from 1 to 65535"),
        ("allow_hosts: ['example.org:65536']", "one port from 1 to 65535"),
        ("allow_hosts: ['*']", "remove `allow_hosts`"),
        ("allow_hosts: ['a.*.org']", "write `*.example.org`"),
        ("allow_hosts: [.example.org]", "write `*.example.org`"),
        ("allow_hosts: ['a.org b.org']", "give one name"),
        ("allow_hosts: ['']", "give one name"),
        ("allow_hosts: [999.1.1.1]", "give one name"),
        ("allow_hosts: [bücher.example]", "xn--"),
        ("allow_hosts: [127.0.0.1]", "name the port"),
        ("allow_hosts: [127.0.0.0/8]", "for a port of this machine"),
        ("allow_hosts: [localhost]", "`127.0.0.1:5432`"),
        ("allow_hosts: {setup: [pypy]}", "did you mean `pypi`?"),
        ("allow_hosts: {agent: [npm]}", "did you mean `agents`?"),
        ("allow_hosts: [*.example.org]", "in quotes"),
        ("allow_hosts: true", "a list of hosts"),
        ("allow_hosts: [npm], backend: none", "remove `backend: none`"),
        ("allow_hosts: [npm], network: open", "remove one of the two"),
        ("allow_hosts: [npm], unix_sockets: true", "would lead around"),
        ("allow_hosts: [npm], backend: seatbelt", "only on macOS"),
    ] {
        let project = Project::empty();
        project.policy(&format!("sandbox: {{{sandbox}}}"), &[]);
        project.refuses(&[&node("true")], &[], remedy);
    }
}

#[test]
fn what_the_gateway_cannot_serve_is_refused_before_anything_runs() {
    let mut project = allowing("[npm]");
    let (mut command, evidence) = project.run_command(&[&node("true")], &[]);
    let output = Output::of(refuse_system_call(&mut command, libc::SYS_unshare)).exits(2);
    output.says("`sandbox.allow_hosts` cannot be enforced").says("backend: container");
    assert!(!evidence.exists());

    project.set_env("HTTPS_PROXY", "socks5://127.0.0.1:1");
    project.refuses(&[&node("true")], &[], "socks5:// proxy");

    project.policy("sandbox: {allow_hosts: {gates: [a.invalid]}}\nmcp: {docs: {url: 'https://a.invalid/mcp'}}", &[]);
    project.refuses(&[&node("true")], &[], "add `a.invalid:443` to `sandbox.allow_hosts.agents`");
}

#[test]
fn each_preset_has_the_hosts_that_the_manual_gives() {
    let (_, table) =
        include_str!("../../../docs/sandbox.md").split_once("| Preset | Its hosts |\n|---|---|\n").unwrap();
    let rows = table.lines().take_while(|line| !line.is_empty());
    let rows: Vec<Vec<&str>> = rows.map(|row| row.split('`').skip(1).step_by(2).collect()).collect();
    let presets: Vec<&str> = rows.iter().map(|row| row[0]).collect();

    let project = allowing(&json!(presets).to_string().to_uppercase());

    let run = project.run(&[&node("true")], &[], 0);

    let hosts: Vec<&str> = rows.iter().flat_map(|row| row[1..].to_vec()).collect();
    assert_eq!(run.statement()["predicate"]["isolation"]["allowed_hosts"]["setup"], json!(hosts));
    allowing("[zzzzzz]").refuses(&[], &[], &format!("expected one of: {} (", presets.join(", ")));
}

#[test]
fn a_resumed_run_keeps_the_sandbox_and_the_refusals_of_the_work_that_it_takes_over() {
    let project = Project::new();
    let agent = [("a", "curl -s http://other.invalid; echo a > a.txt")];
    project.policy(&format!("{TESTS_GATE}sandbox: {{allow_hosts: [npm]}}"), &agent);
    let first = project.run(&["@a"], &[], 0);
    let policy = std::fs::read_to_string(project.repo.join(".paraph/policy.yaml")).unwrap();
    project.write(".paraph/policy.yaml", policy.replace("[npm]", "[]"));

    let second = project.run(&["@a"], &["--resume", first.path()], 0);

    let earlier = &second.statement()["predicate"]["resumes"][0];
    assert_eq!(earlier["isolation"], first.statement()["predicate"]["isolation"]);
    assert_eq!(earlier["refused_hosts"], json!([{"host": "other.invalid:80", "list": "agents"}]));
    assert_contains(&second.stderr, "had other hosts or another image");
    project.verify(&second.evidence, &[]).exits(0).says("hosts 0 allowed and 1 refused");
}

#[test]
fn connections_beyond_what_paraph_has_room_for_wait_and_the_hint_says_so() {
    let site = Site::start();
    let project = allowing(&format!("['{}']", site.address));
    let hold = |count: u32| {
        let script = format!(
            r#"perl -MIO::Socket -e 'my @all = map {{ IO::Socket::INET->new("{}") }} 1..{count};
                print $_ "GET / HTTP/1.1\r\n\r\n" for @all; <$_> && close $_ or die for @all; exit 3'"#,
            site.address
        );
        let (template, evidence) = project.run_command(&[&node(&script)], &[]);
        let mut command = project.command("sh");
        Run::of(
            command.args(["-c", r#"ulimit -n 256 && exec "$0" "$@""#, BINARY]).args(template.get_args()),
            evidence,
            1,
        )
    };

    let (few, many) = (hold(30), hold(200));

    assert_eq!(site.heads().len(), 230);
    assert!(!few.stderr.contains("had to wait"), "{}", few.stderr);
    assert_contains(&many.stderr, "raise `ulimit -n` for paraph");
}

#[test]
fn a_plain_request_can_switch_to_another_protocol() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        let mut connection = listener.accept().unwrap().0;
        let mut lines = BufReader::new(connection.try_clone().unwrap()).lines().map(Result::unwrap);
        lines.find(String::is_empty);
        write!(connection, "HTTP/1.1 101 Switching Protocols\r\nUpgrade: echo\r\nConnection: upgrade\r\n\r\n").unwrap();
        writeln!(connection, "{}", lines.next().unwrap()).unwrap();
    });
    let script = format!(
        r#"perl -MIO::Socket -e 'my $proxy = IO::Socket::INET->new(substr $ENV{{http_proxy}}, 7);
            print $proxy "GET http://{address}/ HTTP/1.1\r\nUpgrade: echo\r\nConnection: upgrade\r\n\r\n";
            while (<$proxy>) {{ last if /^\r/ }} print $proxy "again\n"; print <$proxy>'"#
    );

    assert_eq!(allowing(&format!("['{address}']")).run(&[&node(&script)], &[], 0).output("try"), "again\n");
}
