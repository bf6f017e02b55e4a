"""Validating, fitting and applying a model."""
