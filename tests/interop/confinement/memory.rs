//! Sampling, on programs whose memory the kernel reports in surprising ways.

use super::node;
use crate::support::Project;
use crate::use_tools;

/// The spawned process waits at a FIFO, and until then it runs in its parent's memory.
const SPAWNING: &str = "import os, subprocess
os.mkfifo(pipe := os.environ['TMPDIR'] + '/pipe')
subprocess.Popen(['sh', '-c', 'sleep 2; echo > ' + pipe])
held = b'x' * (150 << 20)
os.posix_spawn('/bin/true', ['true'], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 0, pipe, os.O_RDONLY, 0)])
from concurrent.futures import ThreadPoolExecutor
list(ThreadPoolExecutor(8).map(subprocess.run, ['true'] * 500))";
const HEADLESS: &str = "import ctypes, threading, time
def hold():
    time.sleep(0.5)
    held = b'x' * (400 << 20)
    time.sleep(60)
threading.Thread(target=hold).start()
ctypes.CDLL(None).pthread_exit(0)";
const FORKING: &str = "import os, time
os.fork()
held = b'x' * (150 << 20)
time.sleep(60)";

#[test]
fn memory_counts_once_and_wherever_it_is_held() {
    let mut project = Project::new();
    use_tools(&mut project, &["conda/bin"]);
    project.commit(&[("spawning.py", SPAWNING), ("headless.py", HEADLESS), ("forking.py", FORKING)]);
    project.policy("limits: {memory_mb: 250}", &[]);
    let nodes = ["spawning", "headless", "forking"].map(|id| node(id, &format!("python {id}.py")));

    let run = project.run(&nodes.each_ref().map(String::as_str), &[], 1);

    run.assert_fates(&[("spawning", "succeeded"), ("headless", "memory"), ("forking", "memory")]);
}
