"""Names the likely cause of a YAML syntax error, from the parser's words and the line at fault."""

import re

ODD_SPACES = "\u00a0\u1680\u2000-\u200b\u202f\u205f\u3000"
"""What web pages and word processors put in the place of a space, as a regex character set."""
ODD_SPACE_ADVICE = (
    "This line has a no-break space, or one like it. Type a plain space in its place."
)

_QUOTE = "Put quotes around text that holds ': ' or ' #', or starts with a bracket, quote or sign."
_BY_PROBLEM = {
    "could not find expected ':'": "Write `key: value`, with a space after the colon.",
    "unknown escape": "Put text that holds a backslash in single quotes.",
    "hexdecimal": "Put text that holds a backslash in single quotes.",
    "end of stream": "Close the quote.",
    "expected ','": "Close the bracket, and put quotes around text that holds commas or brackets.",
}


def advise(
    problem: str, lines: list[str], row: int, column: int, first_row: int
) -> tuple[int, str]:
    """Return the row to show and the advice. The faulty construct begins in `first_row`."""
    for number, text in enumerate(lines[: row + 1]):
        if text.startswith(("```", "~~~")):
            return number, "This line is a Markdown fence. Remove it, and the one that closes it."
    for number in (row, row - 1, first_row):
        text = lines[number] if 0 <= number < len(lines) else ""
        if re.match(rf"[ -]*([\w-]+:)? *[{ODD_SPACES}]", text):
            return number, ODD_SPACE_ADVICE
    line = lines[row] if row < len(lines) else ""
    if re.match(r" *\t", line):
        return row, "Indent with spaces, not tabs."
    for words, advice in _BY_PROBLEM.items():
        if words in problem:
            return first_row if "':'" in words else row, advice
    above = [text for text in lines[:row] if text.strip() and not text.lstrip().startswith("#")]
    if "mapping values" in problem and column == line.find(":") and above:
        if not re.search(r":(\s|$)", above[-1]):
            return row, "The line above needs a colon and a space after its key."
        return row, "This line is indented too far. Align it with the key above."
    if "expected" in problem and column == len(line) - len(line.lstrip()):
        return row, "This line's indentation fits no line above. Align it with its siblings."
    return row, _QUOTE
