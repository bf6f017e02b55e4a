"""A model explained: as text for the terminal, and as an HTML page."""
