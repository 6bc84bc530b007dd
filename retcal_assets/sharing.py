"""Text that leaves the machine: without servers' addresses, local paths, or private details in what is quoted."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from retcal_assets.forbidden import hidden

EMAILS, PHONES, KEYS = "e-mail addresses", "phone numbers", "keys"

_PATH_START = r"""(?:(?<![^\s"'(=:,@\[`])|(?<=\w/)|(?<=://))"""
# Folders' names may hold inner spaces.
_FOLDER = r"""(?!\s)[^/\\"',;\n]+(?<!\s)"""
_FOLDERS = re.compile(rf"""{_PATH_START}(?:~?/(?:{_FOLDER}/)+|[A-Z]:\\+(?:{_FOLDER}\\+)+)(?=[^\s"',;)])""")
_HOME = re.compile(r"(?<![\w.])(?:/home/|/Users/|[A-Z]:\\+Users\\+)[\w.-]+")

_IPV4 = r"\d{1,3}(?:\.\d{1,3}){3}"
_REST_OF_URL = r"(?:/[^\s\"'<>)]*(?<![.,;:]))?"
_URL = re.compile(rf"https?://[\w.:\[\]-]*[\w\]]{_REST_OF_URL}", re.IGNORECASE)
_PRIVATE_URL = re.compile(
    rf"https?://(?:[\w.-]+:\d+|\[[\da-f:]+\](?::\d+)?|{_IPV4}|localhost){_REST_OF_URL}|\b{_IPV4}:\d+",
    re.IGNORECASE,
)
_HOST_IN_NAME = re.compile(rf"(?<=\w)@(?:[\w.:-]{{1,255}}:\d+|{_IPV4})")
_DOMAIN_IN_NAME = re.compile(r"(?<=\w)@(?:[\w-]{1,63}\.){1,8}[A-Za-z]{2,24}\b")

_EMAIL = re.compile(r"(?<![\w.%+-])[\w.%+'-]{1,200}@(?:[\w-]{1,63}\.){1,8}[^\W\d_]{2,24}\b")
_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[A-Za-z0-9+/=\s]*"
    r"|(?<![\w-])(?:sk|pk|rk|xai|glpat|xox[abprs]|nvapi|pplx)[-_](?=[\w-]{0,80}[\dA-Z])[\w-]{12,}"
    r"|\b(?:hf|gh[pousr]|github_pat|gsk|npm|r8|whsec)_(?=\w{0,80}[\dA-Z])\w{16,}"
    r"|\b(?:AKIA|ASIA)[A-Z0-9]{16}\b|\bAIza[\w-]{30,}"
    r"|(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*"
)
_NAMED_KEY = re.compile(
    r"""((?:key|token|secret|passw(?:or)?d)["']?(?: ?[:=] ?| is )["']?|bearer )"""
    r"""(?=[\w+/.=-]{0,80}\d)(?=[\w+/.=-]{0,80}[a-z])[\w+/.=-]{11,}[\w=]""",
    re.IGNORECASE,
)
_PHONE = re.compile(
    r"(?<![\w.+-])(?:"
    r"\+[1-9](?:[ .()-]{0,2}\d){7,14}"  # With its country's code.
    r"|(?:1[ .-])?(?:\(\d{2,5}\) ?|\d{3}[ .-])\d{3,4}[ .-]\d{4}"
    r"|0[1-9](?:[ ./-]?\d){8,10}"  # With the zero that most countries dial first.
    r")(?![\w-]|\.\d)"
)
_NAMED_PHONE = re.compile(
    r"(\b(?:(?:tele)?phone|tel|mobile|cell|fax|call|whatsapp)\b[^\d\n]{0,20})\d(?:[ .-]?\d){6,14}(?!\d)",
    re.IGNORECASE,
)


def without_folders(text: str) -> str:
    """Cut each absolute path to its last name: the page travels, and the sender's folders should not."""
    return _FOLDERS.sub("", text)


def without_hosts(name: str) -> str:
    """A served model's name, where it is not known which servers there are."""
    return _DOMAIN_IN_NAME.sub("@server", _HOST_IN_NAME.sub("@server", name))


def masked(text: str) -> str:
    """A prompt or a reply, without e-mail addresses, phone numbers, keys, private servers and home folders."""
    text = _PRIVATE_URL.sub("[server]", text)
    text = _KEY.sub("[key]", text)
    text = _NAMED_KEY.sub(r"\1[key]", text)
    text = _EMAIL.sub("[e-mail]", text)
    text = _PHONE.sub("[phone]", text)
    text = _NAMED_PHONE.sub(r"\1[phone]", text)
    return _HOME.sub("~", text)


def private_details(text: str) -> Iterator[tuple[str, int, int]]:
    """The kind, start and end of each e-mail address, key and phone number that `masked` would hide."""
    patterns = [(KEYS, _KEY), (KEYS, _NAMED_KEY), (EMAILS, _EMAIL), (PHONES, _PHONE), (PHONES, _NAMED_PHONE)]
    for kind, pattern in patterns:
        for found in pattern.finditer(text):
            # A pattern's group is the words that name the detail.
            yield kind, found.end(1) if pattern.groups else found.start(), found.end()


_FIX_COMMAND = re.compile(r"retcal fix [^`]*")
_SHELL_WORD = re.compile(r"""(?:'[^']*'|"'"|[^\s'])+""")
_PRIVATE_OPTION = re.compile(r"""(--never|--system(?! '?@)) (?:'[^']*'|"'"|[^\s'`])+""")


def _each_word_without_folders(command: re.Match[str]) -> str:
    """Taken whole, the words between two paths would pass for a folder's name."""
    return _SHELL_WORD.sub(lambda word: without_folders(word[0]), command[0])


class Redactor:
    """`servers` are the hosts, with their ports, as the names of served models end in them.

    `never` has the patterns that no reply may match.
    """

    def __init__(self, servers: Iterable[str] = (), never: Iterable[str] = ()) -> None:
        self._never = list(never)
        hosts = list(dict.fromkeys(servers))
        # Numbered, so that one model on two servers keeps two names.
        self._stand_ins = {host: f"server-{number}" for number, host in enumerate(hosts, 1)}
        if len(hosts) == 1:
            self._stand_ins = {hosts[0]: "server"}

    def names(self, text: str) -> str:
        """With each served model's host replaced."""
        if "@" not in text:
            return text
        for host in sorted(self._stand_ins, key=len, reverse=True):
            text = re.sub(rf"@{re.escape(host)}(?![^\W_])", f"@{self._stand_ins[host]}", text)
        return _HOST_IN_NAME.sub("@server", text)

    def sentence(self, text: str) -> str:
        """One of retcal's own, in which every URL is a server's and every path is local."""
        if "retcal fix " in text:  # A pattern or a system prompt may be a secret.
            text = _PRIVATE_OPTION.sub(r"\1 ...", text)
            text = _FIX_COMMAND.sub(_each_word_without_folders, text)
        return masked(without_folders(_URL.sub("[server]", self.names(text))))

    def quoted(self, text: str) -> str:
        """A prompt or a reply."""
        return masked(hidden(self._never, text))

    def _under(self, key: str, value: Any, quoted: bool) -> Any:
        if quoted and key == "earlier":
            return [(role, self.quoted(text)) for role, text in value]
        is_text = key in ("prompt", "reply", "wanted") if quoted else key == "system"
        if is_text and isinstance(value, str):
            return self.quoted(value)
        return self.within(value, quoted or key in ("example", "most_changed"))

    def within(self, value: Any, quoted: bool = False) -> Any:
        """A copy of a JSON value. What lies under `example` or `most_changed` is quoted text."""
        if isinstance(value, str):
            return masked(value) if quoted else self.sentence(value)
        if isinstance(value, Mapping):
            copy = {}
            for key, own in value.items():
                copy[self.names(key)] = self._under(key, own, quoted)
            return copy
        if isinstance(value, list | tuple):
            return [self.within(item, quoted) for item in value]
        return value
