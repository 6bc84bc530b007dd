"""What is fixed before any model runs: the tasks, the rule and the policy."""
