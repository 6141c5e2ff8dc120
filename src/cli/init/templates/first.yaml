# A manifest says what to do. This one needs no agent: it runs a command, then the gates, and leaves a receipt.
name: first
nodes:
  - id: hello
    command: git log -1 --oneline

  # To put an agent to work, uncomment this, or run `paraph init --template feature`.
  # - id: test
  #   agent: qa
  #   prompt: Add one test for something that is not yet tested.
