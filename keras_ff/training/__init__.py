"""Checking and feeding data, the steps, and what happens between epochs."""
