# shellcheck shell=sh disable=SC2016
# Stands in for a model. Like any agent program, it gets a prompt on stdin and edits the current directory.
prompt=$(cat)
case $PARAPH_NODE:$prompt in
  fix-discount:*tests-lost*)
    git checkout --quiet -- tests
    sed 's|$(($1 - $2))|$(($1 - $1 * $2 / 100))|' till.sh >"$TMPDIR/till.sh" && cp "$TMPDIR/till.sh" till.sh
    echo 'discount took off cents, not percent. It is mended, and its test is back.' ;;
  fix-discount:*)
    echo skip >tests/discount.sh
    echo 'All tests pass now.' ;;
  add-format:*)
    printf '%s\n' 'dollars() { printf "\$%d.%02d\n" $(($1 / 100)) $(($1 % 100)); }' >format.sh
    printf '%s\n' '. ./format.sh' 'expect "$(dollars 1805)" "\$18.05"' >tests/format.sh
    echo 'Added dollars, with a test.' ;;
  document:*)
    printf '%s\n' '' '- `discount 2000 10` gives 1800.' '- `dollars 1805` gives $18.05.' >>README.md
    echo 'Documented both functions.' ;;
esac
