# shellcheck shell=dash
# What the scripts in the virtual machine share. They start as root, and run paraph as an ordinary user.

fail() {
  cat /tmp/stdout /tmp/stderr
  echo "FAILED: $*"
  exit 1
}

# as_user CODE COMMAND: runs a line of shell as the user, and demands that exit code. Its output is kept in /tmp.
as_user() {
  local code=0
  su user -c "export PATH=$PATH; $2" >/tmp/stdout 2>/tmp/stderr || code=$?
  [ "$code" = "$1" ] || fail "$2 exited with $code, not $1"
}

printed() {
  grep -q -- "$1" /tmp/stdout || fail "paraph did not print '$1'"
}

# json_has FILE FILTER JSON: demands that jq's filter gives that value for the first document in a file.
json_has() {
  local found
  found=$(jq -cSn "input | $2" "$1")
  [ "$found" = "$(jq -cSn "$3")" ] || fail "$2 in $1 is $found, not $3"
}

# Demands of the last `run --json` that each node ended as this object says: with that reason, or else that status.
nodes_ended() {
  json_has /tmp/stdout '[.nodes[] | {(.id): (.reason // .status)}] | add' "$1"
}

# new_project NAME POLICY: makes a trusted repository with one commit, and enters it.
new_project() {
  mkdir -p "/home/user/$1/.paraph"
  cd "/home/user/$1" || exit
  echo "$2" >.paraph/policy.yaml
  chown -R user:user .
  as_user 0 'git init -q && git add . && git -c user.name=User -c user.email=user@example.com commit -qm Start'
  as_user 0 'paraph trust'
}
