rules:
  unpinned-uses:
    config:
      policies:
        # The templates follow our major tag; `bench-ci init --action` pins a commit.
        org/bench-ci/*: ref-pin
        "*": hash-pin
  self-repository:
    # For a whole workflow, `./` already means this commit, and act can run it.
    ignore: [pr.yml, nightly.yml]
