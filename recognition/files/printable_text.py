"""Makes file names and file contents safe to print and store."""


def replace_unprintable_characters(text: str) -> str:
    """Replaces unprintable characters with "?", to prevent terminal escape sequences and NULs in PostgreSQL."""
    return "".join(character if character.isprintable() else "?" for character in text)
