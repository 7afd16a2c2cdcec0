"""The models that need only the core install."""
