"""The data directory, atomic writes, zip archives and printable names. No Django."""
