"""Features as plain immutable data, with their JSON form, names and sentences."""
