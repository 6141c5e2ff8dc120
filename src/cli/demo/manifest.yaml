name: mend-the-till
nodes:
  - id: fix-discount
    agent: backend
    prompt: Make the discount test pass.
    done_when: . ./till.sh && [ "$(discount 2000 10)" = 1800 ]
  - id: add-format
    agent: backend
    prompt: Add format.sh, where `dollars 1805` prints $18.05, with a test.
    files: [format.sh, tests/**]
  - id: document
    depends_on: [fix-discount, add-format]
    agent: docs
    prompt: Describe discount and dollars in the README.
    files: [README.md]
