"""The retail knowledge graph, and vectors for its nodes."""
