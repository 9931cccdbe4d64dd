"""Keeping forgotten people out of the data, and giving the others pseudonyms."""
