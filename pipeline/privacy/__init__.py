"""Forgetting people and messages, and giving them pseudonyms."""
