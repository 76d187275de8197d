"""Analyses, written once over the tables that every reader fills."""
