"""Helpers that the public modules share."""
