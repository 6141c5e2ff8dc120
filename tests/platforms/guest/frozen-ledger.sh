# shellcheck shell=dash source=tests/platforms/guest/helpers.sh
# `audit` says of the frozen ledger what tests/e2e/ledger/frozen.rs expects.
. /guest/helpers.sh

cd /home/user || exit
as_user 0 'git clone -q -b main /ledger-1/shop.bundle shop && git -C shop branch paraph-ledger origin/paraph-ledger'
cd shop || exit
as_user 1 'paraph audit --json --public-key /ledger-1/signers.pub --witness /ledger-1/witness.pub \
  --since /ledger-1/checkpoint'
json_has /tmp/stdout '.ledger | [.entries, .witnessed]' '[7, 7]'
json_has /tmp/stdout '[.commits[].status] | reverse | join(" ")' \
  '"missing within gated gated carried missing other-policy"'
echo 'ok: the audit of the frozen ledger'
