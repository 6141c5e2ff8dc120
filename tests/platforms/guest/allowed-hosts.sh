# shellcheck shell=dash source=tests/platforms/guest/helpers.sh
# With `allow_hosts`, a node reaches a server on the listed port, and not one on another.
. /guest/helpers.sh

mkdir /tmp/site
echo hello >/tmp/site/index.html
httpd -h /tmp/site -p 127.0.0.1:8001
httpd -h /tmp/site -p 127.0.0.1:8002
cat >/home/user/hosts.yaml <<'YAML'
name: hosts
nodes:
  - {id: listed, command: 'wget -qO- -Y off http://127.0.0.1:8001/ | grep hello'}
  - {id: other, command: 'wget -qO- -Y off http://127.0.0.1:8002/ | grep hello'}
  - {id: other-by-proxy, command: 'wget -qO- http://127.0.0.1:8002/ | grep hello'}
YAML

# This shows that both servers answer, so that only the list can keep a node from one.
new_project open '{}'
as_user 0 'paraph run ../hosts.yaml --json'

new_project listed 'sandbox: {allow_hosts: ["127.0.0.1:8001"]}'
as_user 1 'paraph run ../hosts.yaml --json'
json_has /tmp/stdout '[.nodes[] | {(.id): .status}] | add' \
  '{listed: "succeeded", other: "failed", "other-by-proxy": "failed"}'
echo 'ok: only the listed port is reached'
