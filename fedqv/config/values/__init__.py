"""From YAML and flags to values of the right type, by dotted key."""
