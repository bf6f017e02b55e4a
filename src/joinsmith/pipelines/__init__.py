"""Pipelines as data: building, running, combining and parsing them.

`primitives`, `spec` and `parse` import neither scikit-learn nor LightGBM, so recommending stays quick.
"""
