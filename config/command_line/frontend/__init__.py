"""What `run`, `chat` and `acp` share."""
