"""The debugger's share of the generated code, so that a launch enters Python only to stop."""
