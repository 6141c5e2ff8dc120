# shellcheck shell=dash source=tests/platforms/guest/helpers.sh
# `doctor` finds a sandbox in which a gate works, and `demo` does its whole job.
. /guest/helpers.sh

new_project first-use 'gates: {tests: {command: test -f .paraph/policy.yaml}}'
as_user 0 'paraph doctor'
printed landlock
printed READY
cat /tmp/stdout

as_user 0 'cd && paraph demo'
printed VERIFIED
echo 'ok: doctor and demo'
