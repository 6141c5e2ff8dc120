gates:
  tests: {command: sh run-tests.sh, junit: report.xml, only_new_failures: true}
protect: [run-tests.sh]
clis:
  scripted: {command: sh .paraph/scripted-agent.sh}
