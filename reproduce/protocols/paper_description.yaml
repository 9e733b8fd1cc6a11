# The paper's methods as its text describes them, which are fedqv's defaults.
grid:
  protocol:
    paper-description: {}
