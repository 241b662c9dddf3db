"""Users' text, made safe to show."""


def printable(text: str) -> str:
    """With escapes for control characters, which a terminal would obey and XML can't hold."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
