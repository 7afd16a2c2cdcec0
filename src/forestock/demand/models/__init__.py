"""The default model and its parts."""
