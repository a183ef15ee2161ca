"""The vehicle register, and the allow and watch lists."""
