"""The commands that train a classifier and that predict with it."""
