"""The model file: a zip of a JSON manifest and the fitted estimators."""
