"""Scopes, control flow, data flow and diagnostics."""
