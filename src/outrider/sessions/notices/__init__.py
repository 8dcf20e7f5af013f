"""Telling subscribers that a run has ended or asks a question."""
