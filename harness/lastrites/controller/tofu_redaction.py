"""Keeps objects' names out of what is said about a workspace, since that can reach the evidence. No I/O.

Any string index can be an object's name, even in the address of a resource that is no object. So each becomes
a number, which tells addresses apart and, unlike a digest, cannot confirm a guess.
"""

import json
import re
from collections.abc import Iterable
from functools import cached_property
from urllib.parse import quote

STRING_INDEX = re.compile(r'\["(?:\\.|[^"\\])*"\]')
OBJECT_ARN = re.compile(r"(arn:[^:\s]*:s3:::[^/\s]+|arn:[^:\s]*:s3[^:\s]*:\S*?/object)/\S*")
LIKE_A_FILE = re.compile(r"/|\.[A-Za-z]\w{0,4}$")
# The witness asks for these by the plan's ARNs, and the inventory lists their names in any case.
WITNESSED_ARN = re.compile(r"arn:[^:]*:(backup|dynamodb|ec2|kms|rds|s3|secretsmanager):")


class Redactor:
    """Hides the string indexes of one plan's addresses, and the names of its objects."""

    def __init__(self, addresses: Iterable[str], object_names: Iterable[str] = ()) -> None:
        indexes = dict.fromkeys(index for each in addresses for index in STRING_INDEX.findall(each))
        self._numbered = {index: f"[...{number}]" for number, index in enumerate(indexes, 1)}
        self._object_names = {name.lstrip("/") for name in object_names}  # as the provider stores them

    @property
    def legend(self) -> str:
        """Returns what each number stands for. It must stay in the private folder."""
        return "".join(f"{number} is {index}\n" for index, number in self._numbered.items())

    def address(self, address: str) -> str:
        return STRING_INDEX.sub(lambda index: self._numbered.get(index[0], "[...]"), address)

    def message(self, text: str) -> str:
        """Redacts text that someone else wrote, and that can quote any part of the plan."""
        # Names first, since one with a space in it runs on past what looks like the end of an ARN.
        between = [self._any_name.sub("...", part) for part in STRING_INDEX.split(text)]
        indexes = [*map(self.address, STRING_INDEX.findall(text)), ""]
        return OBJECT_ARN.sub(r"\1/...", "".join(map("".join, zip(between, indexes, strict=True))))

    def names_an_object(self, arn: str) -> bool:
        """Returns whether this is an object's ARN, or that of a resource which is named after an object."""
        if OBJECT_ARN.match(arn):
            return True
        name = arn.split(":", 5)[-1]
        return bool(name) and not WITNESSED_ARN.match(arn) and bool(self._any_file.search(name))

    @cached_property
    def _index_values(self) -> set[str]:
        return {_unquoted(index[1:-1]) for index in self._numbered}

    @cached_property
    def _any_name(self) -> re.Pattern[str]:
        return _any_of(self._object_names | self._index_values)

    @cached_property
    def _any_file(self) -> re.Pattern[str]:
        return _any_of(self._object_names | set(filter(LIKE_A_FILE.search, self._index_values)))


def _unquoted(quoted: str) -> str:
    try:
        return str(json.loads(quoted))
    except ValueError:  # HCL has escapes that JSON lacks
        return quoted[1:-1]


def _any_of(names: set[str]) -> re.Pattern[str]:
    """Returns a pattern for any of the names as a whole word: plain, escaped as in JSON, or URL-encoded."""
    forms = {
        form
        for name in filter(None, names)
        for form in (name, json.dumps(name, ensure_ascii=False)[1:-1], quote(name), quote(name, safe=""))
    }
    longest_first = "|".join(map(re.escape, sorted(forms, key=len, reverse=True)))
    return re.compile(rf"(?<![A-Za-z0-9])(?:{longest_first or '(?!)'})(?![A-Za-z0-9])")
