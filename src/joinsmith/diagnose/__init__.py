"""Drafting a task, and checking one."""
