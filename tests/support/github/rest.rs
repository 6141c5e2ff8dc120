//! The REST API, with the rules that GitHub enforces and its OpenAPI description leaves out.

use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::{REPOSITORY, Request, State, TOKEN, discussion, git, objects, refuse, reply};

/// Smaller than any page that is asked for, so that every list is paged.
pub const PAGE: usize = 3;

pub fn serve(state: &mut State, request: &Request, path: &str) -> Response {
    let (method, body) = (request.method.as_str(), request.json());
    state.requests.push(json!({"method": method, "path": path, "query": request.query, "body": body}));
    if request.header("authorization") != format!("Bearer {TOKEN}") {
        return refuse(401, "Bad credentials");
    }
    let within = path.strip_prefix(&format!("/repos/{REPOSITORY}/")).unwrap_or(path);
    let parts: Vec<&str> = within.split('/').collect();
    let scope = if parts[0] == "check-runs" { "checks" } else { "pull-requests" };
    if path == "/user" || (method != "GET" && state.read_only.contains(&scope)) {
        return refuse(403, "Resource not accessible by integration");
    }
    if let Some(rule) = broken_rule(state, &parts, &body).filter(|_| method != "GET") {
        state.violations.push(format!("{method} {path}: {rule}"));
        return refuse(422, rule);
    }

    if let Some(reply) = discussion::serve(state, request, &parts) {
        return reply;
    }
    let wanted = |name: &str, value: &Value| request.query.get(name).is_none_or(|wanted| value == wanted);
    let numbered =
        |items: &[Value], key: &str, text: &str| items.iter().position(|item| item[key].as_u64() == text.parse().ok());
    let found = match (method, &parts[..]) {
        ("POST", ["check-runs"]) => {
            let mut check = json!({"id": 100 + state.checks.len(), "status": "queued", "annotations": []});
            update_check(&mut check, &body);
            return reply(201, state.checks.push_mut(check).clone());
        }
        ("PATCH" | "GET", ["check-runs", id]) => numbered(&state.checks, "id", id).map(|index| {
            update_check(&mut state.checks[index], &body);
            state.checks[index].clone()
        }),
        ("GET", ["commits", sha, "check-runs"]) => {
            let checks =
                state.checks.iter().filter(|check| check["head_sha"] == *sha && wanted("check_name", &check["name"]));
            return page(request, checks, |checks| json!({"check_runs": checks}));
        }
        ("GET" | "PATCH", ["pulls", number]) => numbered(&state.pulls, "number", number).map(|index| {
            state.pulls[index].as_object_mut().unwrap().extend(body.as_object().cloned().unwrap_or_default());
            let mut pull = state.pulls[index].clone();
            // A pull request that was opened through the API follows its branches.
            for side in ["head", "base"] {
                if pull[side]["sha"].is_null() {
                    pull[side]["sha"] =
                        git::hosted(state, &["rev-parse", pull[side]["ref"].as_str().unwrap()], b"").into();
                }
            }
            pull
        }),
        ("POST", ["issues" | "pulls", number, list @ ("labels" | "requested_reviewers")]) => {
            numbered(&state.pulls, "number", number).map(|index| {
                state.pulls[index][list] = body.clone();
                json!([])
            })
        }
        ("GET", ["pulls"]) => {
            let is_wanted = |pull: &&Value| {
                wanted("head", &pull["head"]["label"])
                    && wanted("base", &pull["base"]["ref"])
                    && wanted("state", &pull["state"])
            };
            return page(request, state.pulls.iter().filter(is_wanted), Value::from);
        }
        ("GET", ["rules", "branches", _]) => return page(request, state.rules.iter(), Value::from),
        (_, ["git", rest @ ..]) => {
            return objects::serve(state, method, rest, &body).unwrap_or_else(|| refuse(422, "Unprocessable Entity"));
        }
        ("POST", ["pulls"]) => return open_pull_request(state, &body),
        ("GET", ["collaborators", login, "permission"]) => {
            Some(json!({"permission": if state.writers.contains(login) { "write" } else { "read" }}))
        }
        ("GET", ["actions", ..]) if state.hides_artifacts => {
            return refuse(403, "Resource not accessible by integration");
        }
        ("GET", ["actions", "artifacts", id, "zip"]) => {
            let address = format!("{}/blobs/{}?sig=dummy-signature", state.url, id.parse::<usize>().unwrap() - 900);
            return (axum::http::StatusCode::FOUND, [("location", address)]).into_response();
        }
        ("GET", ["actions", "runs", _, "jobs"]) => {
            return page(request, state.jobs.iter(), |jobs| json!({"jobs": jobs}));
        }
        ("GET", ["actions", "jobs", id, "logs"]) if let Some(index) = numbered(&state.jobs, "id", id) => {
            return (axum::http::StatusCode::FOUND, [("location", format!("{}/logs/{index}", state.url))])
                .into_response();
        }
        ("GET", ["", "repos", _, _, "releases", "tags", tag]) => {
            let names = state
                .releases
                .keys()
                .zip(0..)
                .filter_map(|(key, id)| Some((key.strip_prefix(&format!("{tag}/"))?, id)));
            Some(json!({"assets": names.map(|(name, id)| json!({"name": name, "id": id})).collect::<Vec<_>>()}))
        }
        ("GET", ["", "repos", _, _, "releases", "assets", id])
            if request.header("accept") == "application/octet-stream" =>
        {
            return state.releases.values().nth(id.parse().unwrap()).unwrap().clone().into_response();
        }
        ("GET", ["actions", "runs", _, "approvals"]) => Some(state.reviews.clone().into()),
        _ => None,
    };
    found.map_or_else(|| refuse(404, "Not Found"), |found| reply(200, found))
}

fn update_check(check: &mut Value, body: &Value) {
    for (name, value) in body.as_object().into_iter().flatten() {
        check[name] = value.clone();
    }
    let added = body["output"]["annotations"].as_array().cloned().unwrap_or_default();
    check["annotations"].as_array_mut().unwrap().extend(added);
    check["output"]["annotations_count"] = check["annotations"].as_array().unwrap().len().into();
    if !check["conclusion"].is_null() {
        check["status"] = "completed".into();
    }
}

fn open_pull_request(state: &mut State, body: &Value) -> Response {
    let (head, base) = (body["head"].as_str().unwrap(), body["base"].as_str().unwrap());
    if state.forbids_pull_requests {
        return refuse(403, "GitHub Actions is not permitted to create or approve pull requests.");
    }
    if state.pulls.iter().any(|pull| pull["head"]["ref"] == head) {
        let errors = json!([{"message": format!("A pull request already exists for acme:{head}.")}]);
        return reply(422, json!({"message": "Validation Failed", "errors": errors}));
    }
    let number = 20 + state.pulls.len();
    let pull = json!({
        "number": number, "title": body["title"], "body": body["body"], "base": {"ref": base}, "state": "open",
        "draft": body["draft"],
        "head": {"ref": head, "label": format!("acme:{head}"), "repo": {"full_name": REPOSITORY}},
        "html_url": format!("{}/{REPOSITORY}/pull/{number}", state.url),
    });
    reply(201, state.pulls.push_mut(pull).clone())
}

pub fn page<'a>(request: &Request, items: impl Iterator<Item = &'a Value>, wrap: fn(Vec<Value>) -> Value) -> Response {
    let number: usize = request.query.get("page").map_or(1, |number| number.parse().unwrap());
    let mut items = items.skip((number - 1) * PAGE).cloned();
    let body = reply(200, wrap(items.by_ref().take(PAGE).collect()));
    let link = items.next().map(|_| [("link", format!("<{}?page={}>; rel=\"next\"", request.path, number + 1))]);
    (link, body).into_response()
}

fn broken_rule(state: &State, path: &[&str], body: &Value) -> Option<&'static str> {
    let bytes = |value: &Value| value.as_str().map_or(0, str::len);
    let is_unknown = |name: &Value| name.as_str().is_some_and(|name| !git::has_commit(state, name));
    let output = &body["output"];
    let annotations = output["annotations"].as_array().map_or(&[][..], Vec::as_slice);
    let any = |broken: &dyn Fn(&Value) -> bool| annotations.iter().any(broken);
    let rules = [
        (bytes(&output["summary"]) > 65_535 || bytes(&output["text"]) > 65_535, "the output is too long"),
        (!output.is_null() && (bytes(&output["title"]) == 0 || bytes(&output["summary"]) == 0), "no title or summary"),
        (body["status"] == "completed" && body["conclusion"].is_null(), "completed without a conclusion"),
        (body["conclusion"] == "stale", "only GitHub may call a check stale"),
        (annotations.len() > 50, "more than 50 annotations"),
        (any(&|note| note["start_line"].as_u64() < Some(1)), "lines count from 1"),
        (
            any(&|note| note["start_line"] != note["end_line"] && !note["start_column"].is_null()),
            "columns across lines",
        ),
        (
            any(&|note| bytes(&note["title"]) > 255 || !(1..=65_535).contains(&bytes(&note["message"]))),
            "an annotation's text",
        ),
        (bytes(&body["body"]) > 65_536, "the body is too long"),
        (body["title"].as_str().is_some_and(|title| !(1..=256).contains(&title.chars().count())), "the title's length"),
        (is_unknown(&body["head_sha"]), "no commit found for that SHA"),
        (path == ["pulls"] && (is_unknown(&body["head"]) || is_unknown(&body["base"])), "no such branch"),
    ];
    rules.into_iter().find_map(|(broken, rule)| broken.then_some(rule))
}
