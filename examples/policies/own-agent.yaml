# Any program that takes a prompt on stdin and edits the current directory can be an agent.
setup: npm ci
gates:
  tests:
    command: >-
      node --test --test-reporter=junit --test-reporter-destination=junit.xml
      --test-reporter=spec --test-reporter-destination=stdout
    junit: junit.xml
clis:
  mine: {command: my-agent --headless, secrets: [MY_AGENT_KEY], good_at: small edits}
default_cli: mine
