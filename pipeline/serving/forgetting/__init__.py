"""Taking people and messages out of what is already stored."""
