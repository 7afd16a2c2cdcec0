"""The verbs: each reads its inputs, does one job, and writes what was asked for."""
