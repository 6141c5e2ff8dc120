# Delivers a file through the receipt, and waits for a person before the step that acts on it.
name: report-and-approve
nodes:
  - id: measure
    command: git ls-files | xargs wc -l | sort -rn > "$PARAPH_OUT/sizes.txt"
  - id: propose
    depends_on: [measure]
    agent: architect
    prompt: Choose the one file that most needs splitting, and say how to split it.
  - id: split
    depends_on: [propose]
    interactive: true
    agent: backend
    prompt: Split the file as proposed. Behaviour stays as it is.
