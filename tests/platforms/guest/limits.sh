# shellcheck shell=dash source=tests/platforms/guest/helpers.sh
# A node that passes a limit fails, and the others go on: in a delegated cgroup, and by sampling where there is none.
. /guest/helpers.sh

new_project limits 'limits: {memory_mb: 64, processes: 20}'
# Unless they are stopped, the first two hold what they took for a minute, and then succeed.
cat >../limits.yaml <<'YAML'
name: limits
nodes:
  - {id: large, command: dd if=/dev/zero bs=200M count=1 | sleep 60}
  - {id: many, command: 'for each in $(seq 40); do sleep 60 & done; wait'}
  - {id: modest, command: dd if=/dev/zero bs=8M count=1 | sleep 3}
YAML

# limits_hold_by MEANS PRELUDE: runs the manifest after that line of shell.
limits_hold_by() {
  local evidence=/home/user/by-$1 limits="{memory_mb: 64, processes: 20, enforced_by: \"$1\"}"
  as_user 1 "$2 && exec paraph run ../limits.yaml --json --out $evidence"
  nodes_ended '{large: "memory", many: "processes", modest: "succeeded"}'
  json_has "$evidence/receipt.json" '.payload | @base64d | fromjson | .predicate.isolation.limits' "$limits"
  json_has "$evidence/audit.jsonl" 'first(.. | .isolation?.limits? // empty)' "$limits"
  as_user 4 "paraph verify $evidence"
  echo "ok: the limits, by $1"
}

limits_hold_by sampling true

# This is how systemd delegates a cgroup. Only root can move a process into it from outside, and root does so below.
job=/sys/fs/cgroup/job
echo '+memory +pids' >/sys/fs/cgroup/cgroup.subtree_control
mkdir $job
chown user:user $job $job/cgroup.procs $job/cgroup.subtree_control $job/cgroup.threads
mkfifo -m 666 /tmp/pid /tmp/moved
(cat /tmp/pid >$job/cgroup.procs && echo >/tmp/moved) &
limits_hold_by cgroup 'echo $$ >/tmp/pid && read -r _ </tmp/moved'

left=$(find $job -mindepth 1 -type d && cat $job/cgroup.subtree_control $job/cgroup.procs)
[ -z "$left" ] || fail "the cgroup is not as it was. It has: $left"
echo 'ok: the cgroup is as it was'
