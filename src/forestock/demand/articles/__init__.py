"""Parts from the published articles that the default model goes without, and the wrapper that adds them by name."""
