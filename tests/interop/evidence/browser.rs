//! `report.html` in headless Chromium, which must be on PATH.

use serde_json::{Value, json};

use super::*;

/// The page allows no script, so this one measures it from outside, in a frame.
const PROBE: &str = r#"<iframe src="PAGE" width="WIDTH" height="800" onload="measure(this.contentWindow)"></iframe><script>
function measure(page) {
  const all = selector => [...page.document.querySelectorAll(selector)];
  const brightness = colour => colour.match(/\d+/g).slice(0, 3).reduce((sum, part) => sum + +part, 0) / 3;
  const { color, backgroundColor } = page.getComputedStyle(page.document.body), root = page.document.documentElement;
  const boxes = all('#Graph a').map(box => box.getBoundingClientRect());
  const overlap = (a, b) => a !== b && a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  document.body.textContent = '@@' + JSON.stringify({
    verdict: all('.verdict')[0].innerText,
    sections: all('h2').map(title => title.innerText).join(' '),
    drawn: boxes.filter(box => box.width > 0).length,
    overlaps: boxes.some(a => boxes.some(b => overlap(a, b))),
    deadLinks: all('a[href^="\#"]').filter(link => !page.document.getElementById(link.getAttribute('href').slice(1))).length,
    foreign: all('script, img, link, iframe').length + page.performance.getEntriesByType('resource').length,
    scrollsSideways: root.scrollWidth > root.clientWidth,
    dark: brightness(backgroundColor) < 128,
    legible: Math.abs(brightness(color) - brightness(backgroundColor)) > 180,
  }) + '@@';
}</script>"#;

fn look_at(project: &Project, run: &Run, width: u32, dark: bool) -> Value {
    let page = run.evidence.join("report.html");
    let probe = project.write("../probe.html", PROBE.replace("PAGE", text(&page)).replace("WIDTH", &width.to_string()));
    let mut chromium = project.command("chromium");
    chromium.args(["--headless", "--disable-gpu", "--allow-file-access-from-files", "--dump-dom"]);
    chromium.arg(format!("--blink-settings=preferredColorScheme={}", u8::from(!dark)));
    // SAFETY: it only reads the user's id. Chromium refuses to start as root with its sandbox on.
    chromium.args((unsafe { libc::geteuid() } == 0).then_some("--no-sandbox"));
    let dom = Output::of(chromium.arg(probe)).exits(0).stdout;
    serde_json::from_str(dom.split("@@").nth(1).unwrap()).unwrap_or_else(|_| panic!("{dom}"))
}

#[test]
fn the_report_lays_out_in_light_and_dark_with_3_nodes_and_with_300() {
    let project = Project::new();
    project.policy(TESTS_GATE, &[("code", "printf '<img src=x>%0999d' 0 | tee greet.txt")]);
    for (count, views) in [(3, [(1200, false), (380, true)]), (300, [(1200, true), (380, false)])] {
        let after_code = (1..count).map(|number| format!("id: n{number}, command: 'true', depends_on: [code]"));
        let nodes: Vec<String> = after_code.chain(["@code".to_owned()]).collect();
        let run = project.run(&nodes.iter().map(String::as_str).collect::<Vec<_>>(), &[], 0);
        for (width, dark) in views {
            let expected = json!({
                "verdict": "PASSED", "sections": "Graph Timeline Gates Nodes Changes Cost Verify", "drawn": count,
                "overlaps": false, "deadLinks": 0, "foreign": 0, "scrollsSideways": false, "dark": dark, "legible": true,
            });
            assert_eq!(look_at(&project, &run, width, dark), expected);
        }
    }
}
