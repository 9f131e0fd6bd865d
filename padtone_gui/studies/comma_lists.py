"""Lists that are typed on one line. A value that holds a comma goes in double quotes, as in a CSV file."""

import re
from collections.abc import Iterable

LIST_HELP = 'Separate the values with commas. Put one that holds a comma in quotes: red, "blue, mostly"'
_VALUE = re.compile(r'\s*"((?:[^"]|"")*)" *(?=[,\n]|$)|([^,\n]+)')


def split_list(text: str) -> tuple[str, ...]:
    values = (quoted.replace('""', '"') or bare.strip() for quoted, bare in _VALUE.findall(text))
    return tuple(filter(None, values))


def join_list(values: Iterable[str]) -> str:
    return ", ".join(
        '"' + value.replace('"', '""') + '"' if re.search(r'[,"\n]|^\s|\s$', value) else value for value in values
    )
