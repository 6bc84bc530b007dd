"""What is done to a study, as plain code. The assets call it, and so do the commands that only read."""
