# shellcheck shell=sh disable=SC1090,SC2329
# Each tests/*.sh is one test, which calls `expect FOUND WANTED` or `skip`. The report is JUnit.
expect() { [ "$1" = "$2" ] || { echo "expected $2, got $1"; exit 1; }; }
skip() { exit 77; }

status=0
exec 3>report.xml
echo '<testsuite name="till">' >&3
for file in tests/*.sh; do
  said=$(. "./$file" 2>&1)
  case $? in
    0) verdict='' ;;
    77) verdict='<skipped/>' ;;
    *) verdict="<failure><![CDATA[$said]]></failure>" status=1 && echo "$file: $said" ;;
  esac
  echo "<testcase classname=\"till\" name=\"$(basename "$file" .sh)\" file=\"$file\">$verdict</testcase>" >&3
done
echo '</testsuite>' >&3
exit $status
