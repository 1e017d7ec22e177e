"""Samples of every operator, and the checks that show whether a device gets them right."""
