"""Figures and names, as text for people to read."""


def percent(value: float | None, places: int = 1) -> str:
    return "–" if value is None else f"{value:.{places}%}"


def printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)


def spreadsheet_cell(text: str) -> str:
    """A spreadsheet would run text that starts like a formula."""
    return "'" + text if text.startswith(("=", "+", "-", "@")) else text
