from forestock.workspace.final_forecast import final_forecast  # noqa: F401 TRANSITION
