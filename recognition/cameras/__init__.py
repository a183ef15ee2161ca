"""Cameras that the site fetches from, and uploaded videos."""
