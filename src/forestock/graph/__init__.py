"""The retail knowledge graph, and vectors for its nodes.

Each job starts in the module of its name: `build`, `query`, `embed`, `similar` and `export`. They take the types in
`settings`, and return those in `results`. Only `embed` and the modules below it load PyTorch.
"""
