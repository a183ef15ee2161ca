"""Deriving entries, visits and decisions from sightings and observations; the review queue, search and export."""
