"""Reads shell text far enough to know how each mark is quoted, and which commands it runs.

Where dash and bash disagree, it takes the reading under which more is run.
"""

import re
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from runner_executor_shell.marks import (
    MARK,
    NUMBER,
    SPLIT,
    STDIN,
    UNKNOWN,
    VARIABLE,
    is_literal,
    made_from,
    mark,
)
from runner_executor_shell.programs import prints_number

Quoting: TypeAlias = Literal["bare", "double", "document"]
Hazard: TypeAlias = Literal["arithmetic", "name", "descriptor"]

_BLANKS = re.compile(r"(?:[ \t]+|\\\n)*(?:#[^\n]*)?")
_OPERATOR = re.compile(r";;&?|;&|&&|\|\||\|&|[;&|()\n]")
_REDIRECTION = re.compile(r"\d*(<<<|<<-?|[<>]&|>>|>\||<>|[<>](?!\())")
_WORD_END = " \t\n;&|()<>"
_ORDINARY = re.compile(r"[^\0\\$`'\" \t\n;&|()<>{}\[\]]+|.", re.DOTALL)
_PARAMETER = re.compile(r"[A-Za-z_]\w*|[\d@*#?$!-]", re.ASCII)
_BRACED = re.compile(r"([#!](?=[\w@*\0]))?(\w+|[@*#?$!-])?", re.ASCII)
_BRACED_OPERATOR = re.compile(r":?[-=?+]|[#%/^,:@]|(?=})")
_DELIMITER = re.compile(r"""(?:'[^'\0]*'|"[^"\0\\]*"|\\[^\0\n]|[^\s\0;&|()<>'"\\])++(?!\0)""")
_DELIMITER_QUOTES = re.compile(r"""'([^']*)'|"([^"]*)"|\\(.)""")
_LINE = re.compile(r"[^\n]*")
_CONTINUED_LINE = re.compile(r"(?:[^\\\n]|\\.?)*+", re.DOTALL)
_BACKTICKS = re.compile(r"((?:[^\\`]|\\.)*+)`", re.DOTALL)
_NO_PARAMETERS = re.compile(r"[ \t]*\)")
_ARRAY = re.compile(r"\w+\+?=")
_MARK_OR_NAME = re.compile(r"\0[^\0]*\0|\b([A-Za-z_]\w*)")
_KEYWORDS = {"!", "{", "}", "if", "then", "elif", "else", "fi", "while", "until", "do", "done"}
_NESTING = {
    **dict.fromkeys(["{", "if", "while", "until", "for", "select", "case"], 1),
    **dict.fromkeys(["}", "fi", "done", "esac"], -1),
}


class UnreadableError(ValueError):
    """The shell text cannot be read for certain."""


@dataclass(slots=True)
class Command:
    """One simple command of a script."""

    words: list[str] = field(default_factory=list)
    """Without their quotes, and with a mark for each expansion."""
    document: str | None = None
    """What is known of the text that a redirection gives it as input."""
    upstream: slice | None = None
    """Which of the script's commands are piped into it."""
    is_piped: bool = False
    written_files: list[str] = field(default_factory=list)


@dataclass(slots=True)
class Script:
    """The commands of a shell text, and what else in it matters to outside values."""

    commands: list[Command] = field(default_factory=list)
    functions: set[str] = field(default_factory=set)
    defaults: list[tuple[str, str]] = field(default_factory=list)
    """What `${name:=text}` assigns."""
    hazards: list[tuple[Hazard, str]] = field(default_factory=list)
    """Text that the shell's own syntax evaluates."""
    line_ends: list[int] = field(default_factory=list)
    """Where each whole line ends that is inside no other construct, after its here-documents."""


@dataclass(slots=True)
class _Document:
    command: Command
    delimiter: re.Match[str]
    strips_tabs: bool


def scan(text: str, *, is_spliced: bool = False) -> tuple[Script, str]:
    """What a text does, and the text with a reference in place of each mark.

    `is_spliced` says that the marks will be filled in before a shell reads the text.
    """
    scanner = _Scanner(text, Script(), is_spliced)
    scanner.read_commands()
    scanner.script.line_ends = scanner.line_ends
    return scanner.script, scanner.rendered()


def with_variables(arithmetic: str) -> str:
    """Mark each name in arithmetic as a variable, since it is read without a `$`."""
    return _MARK_OR_NAME.sub(lambda m: mark(f"${m[1]}") if m[1] else m[0], arithmetic)


def _reference(source: str) -> str:
    return "${" + VARIABLE.format(int(source) + 1 if source.isdecimal() else 0) + "}"


class _Scanner:
    def __init__(self, text: str, script: Script, is_spliced: bool) -> None:
        self.script = script
        self.line_ends: list[int] = []
        self._depth = 0
        self._text = text
        self._at = 0
        self._is_spliced = is_spliced
        self._edits: list[tuple[int, int, str]] = []
        self._documents: list[_Document] = []

    def rendered(self) -> str:
        parts: list[str] = []
        at = 0
        for start, end, replacement in sorted(self._edits):
            parts += self._text[at:start], replacement
            at = end
        return "".join(parts) + self._text[at:]

    def _next(self) -> str:
        return self._text[self._at : self._at + 1]

    def _skip(self, text: str) -> bool:
        found = self._text.startswith(text, self._at)
        self._at += len(text) * found
        return found

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self._text, self._at):
            self._at = match.end()
        return match

    def _expect(self, pattern: re.Pattern[str], otherwise: str = "") -> re.Match[str]:
        if match := self._take(pattern):
            return match
        raise UnreadableError(otherwise)

    # Commands

    def read_commands(self, *, in_parentheses: bool = False) -> None:
        commands = self.script.commands
        first = pipeline = listed = len(commands)
        unpiped: list[int] = []  # the places, below `listed`, that a later pipe may yet take in
        command = Command()
        while True:
            self._skip_blanks()
            if not self._next():
                if in_parentheses:
                    raise UnreadableError("a ( is not closed")
                commands.append(command)
                return
            if redirection := self._take(_REDIRECTION):
                self._redirect(redirection[1], command)
            elif not (match := self._take(_OPERATOR)):
                self._add_word(command)
            elif (operator := match[0]) == "(":
                self._open_parenthesis(command)
            elif operator == "\n" and command.upstream and not command.words:
                self._read_documents()
            else:
                commands.append(command)
                if operator in ("|", "|&"):
                    # After `}`, `)` or `done`, any command so far may be the one that prints.
                    pipeline = pipeline if command.words else first
                    command = Command(upstream=slice(pipeline, len(commands)))
                    unpiped += range(listed, listed := len(commands))
                    while unpiped and unpiped[-1] >= pipeline:
                        commands[unpiped.pop()].is_piped = True
                    continue
                command, pipeline = Command(), len(commands)
                if operator == ")":
                    if in_parentheses:
                        return
                    raise UnreadableError("a ) closes nothing")
                if operator == "\n":
                    self._read_documents()
                    if not (self._depth or in_parentheses):
                        self.line_ends.append(self._at)
                elif operator in ("&&", "||"):
                    self._skip_lines()
                elif operator.startswith((";;", ";&")):
                    self._read_patterns()

    def _add_word(self, command: Command) -> None:
        words, start = command.words, self._at
        word = self._word()
        written = self._text[start : self._at].replace("\\\n", "")
        if words in ([], ["time"]):
            self._depth += _NESTING.get(written, 0)
        if written == "do" and words[:1] in (["for"], ["select"]) and len(words) <= 2:
            self.script.commands.append(Command(words[:]))
            words.clear()
        elif words == ["function"]:
            self.script.functions.add(word)
            self.script.hazards.append(("name", word))
            words.clear()
        elif words not in ([], ["time"]):
            words.append(word)
        elif written == "case":
            for _ in ("the subject", "in"):
                self._skip_lines()
                self._word()
            self._read_patterns()
        elif written == "[[":
            words += word, *self._words_until("]]")
        elif written not in _KEYWORDS and written != "esac":
            words.append(word)

    def _open_parenthesis(self, command: Command) -> None:
        words = command.words
        if words and _ARRAY.fullmatch(words[-1]):
            items = self._words_until(")")
            words[-1] += " ".join(items)
            for item in items:
                if item.startswith("["):
                    self.script.hazards.append(("arithmetic", item.partition("]=")[0]))
        elif self._take(_NO_PARAMETERS):
            self.script.functions.update(words)
            self.script.hazards += [("name", word) for word in words]
            words.clear()
        elif self._next() == "(":
            self._arithmetic("(", ")")
        else:
            self.read_commands(in_parentheses=True)

    def _skip_blanks(self) -> None:
        blanks = self._expect(_BLANKS)
        if not is_literal(blanks[0]):  # in a comment
            self._edits.append((*blanks.span(), MARK.sub("", blanks[0])))

    def _skip_lines(self) -> None:
        self._skip_blanks()
        while self._skip("\n"):
            self._read_documents()
            self._skip_blanks()

    def _words_until(self, closer: str) -> list[str]:
        """Read words up to a closing one. Operators count as words here."""
        words: list[str] = []
        while True:
            self._skip_lines()
            if self._skip(closer):
                return words
            if not self._next():
                raise UnreadableError(f"a {closer} is missing")
            if self._next() in _WORD_END:
                words.append((self._take(_OPERATOR) or self._expect(_ORDINARY))[0])
            else:
                words.append(self._word())

    def _read_patterns(self) -> None:
        self._skip_lines()
        after = self._text[self._at + 4 : self._at + 5]
        if after in _WORD_END and self._skip("esac"):
            self._depth -= 1
        else:
            self._words_until(")")

    def _redirect(self, operator: str, command: Command) -> None:
        self._skip_blanks()
        if operator in ("<<", "<<-"):
            delimiter = self._expect(_DELIMITER, "a here-document needs a literal delimiter")
            self._documents.append(_Document(command, delimiter, operator == "<<-"))
            return
        target = self._word()
        if operator == "<<<" or (operator == "<" and target.startswith("/dev/fd/")):
            command.document = target.removeprefix("/dev/fd/")
        elif operator == "<" and not is_literal(target):
            command.document = made_from(target)
        elif operator == "<" and not target.startswith("/dev/"):
            is_own = any(target in earlier.written_files for earlier in self.script.commands)
            command.document = UNKNOWN if is_own else ""
        elif operator.endswith("&"):
            self.script.hazards.append(("descriptor", target))
        elif ">" in operator:
            command.written_files.append(target)

    # Here-documents

    def _read_documents(self) -> None:
        documents, self._documents = self._documents, []
        for document in documents:
            written = document.delimiter[0]
            delimiter = _DELIMITER_QUOTES.sub(lambda m: m[1] or m[2] or m[3] or "", written)
            is_quoted = delimiter != written
            start = end = self._at
            while self._next():
                line = self._expect(_LINE if is_quoted else _CONTINUED_LINE)[0]
                self._skip("\n")
                if (line.lstrip("\t") if document.strips_tabs else line) == delimiter:
                    break
                end = self._at
            body = self._text[start:end]
            if not is_quoted:
                inner = _Scanner(body, self.script, self._is_spliced)
                document.command.document = inner._read_until("", "document")
                self._edits.append((start, end, inner.rendered()))
                continue
            document.command.document = body
            if not is_literal(body):
                self._unquote_document(document, body, start)

    def _unquote_document(self, document: _Document, body: str, start: int) -> None:
        """Drop a delimiter's quotes, under which nothing expands, and escape the body instead."""
        delimiter = "RUNNER_END"
        while delimiter in body:
            delimiter += "_"
        escaped = MARK.sub(lambda m: _reference(m[1]), re.sub(r"[\\$`]", r"\\\g<0>", body))
        ending = delimiter + "\n" if body.endswith("\n") else ""
        self._edits.append((*document.delimiter.span(), delimiter))
        self._edits.append((start, self._at, escaped + ending))

    # Words

    def _word(self) -> str:
        parts = []
        while True:
            if self._skip("<(") or self._skip(">("):
                parts.append("/dev/fd/" + self._substitution())
            elif self._next() in _WORD_END:
                return "".join(parts)
            else:
                parts.append(self._part("bare"))

    def _read_until(self, closer: str, quoting: Quoting) -> str:
        parts = []
        while (character := self._next()) != closer:
            if not character:
                raise UnreadableError(f"a closing {closer} is missing")
            parts.append(self._part(quoting))
        self._at += len(closer)
        return "".join(parts)

    def _part(self, quoting: Quoting) -> str:
        """One quoted string, expansion, mark or run of ordinary characters."""
        if self._next() == "\0":
            return self._fit('"{}"' if quoting == "bare" else "{}")
        text = self._expect(_ORDINARY)[0]
        if text == "\\":
            return self._escaped(quoting)
        if text == "$":
            return self._expansion(quoting)
        if text == "`":
            return self._backticks(quoting) + SPLIT * (quoting == "bare")
        if text == '"' and quoting != "document":
            return self._read_until('"', "double")
        if text == "'" and quoting == "bare":
            return self._single_quotes("'\"{}\"'")
        return text

    def _fit(self, spelling: str) -> str:
        found = self._expect(MARK)
        self._edits.append((*found.span(), spelling.format(_reference(found[1]))))
        return found[0]

    def _replace_last(self, replacement: str) -> None:
        self._edits.append((self._at - 1, self._at, replacement))

    def _escaped(self, quoting: Quoting) -> str:
        character = self._next()
        if character == "\0":
            # Left alone, the backslash would escape the start of the reference.
            self._replace_last("" if quoting == "bare" else "\\\\")
            return "" if quoting == "bare" else "\\"
        self._at += len(character)
        if character == "\n":
            return ""
        is_escape = quoting == "bare" or character in ('$`\\"' if quoting == "double" else "$`\\")
        return character if is_escape else "\\" + character

    def _single_quotes(self, spelling: str) -> str:
        start, end = self._at, self._text.find("'", self._at)
        if end < 0:
            raise UnreadableError("a closing ' is missing")
        while (at := self._text.find("\0", self._at, end)) >= 0:
            self._at = at
            self._fit(spelling)
        self._at = end + 1
        return self._text[start:end]

    def _expansion(self, quoting: Quoting) -> str:
        """Read what follows a `$`."""
        dollar = self._at - 1
        while self._skip("\\\n"):
            pass
        if self._next() == "\0":
            self._edits.append((dollar, dollar + 1, "\\$"))
            self._note_name()
            return "$"
        if quoting == "bare" and self._skip("'"):
            text = self._single_quotes("'\"{}\"$'")
            if re.search(r"(?<!\\)(?:\\\\)*+\\(?:\0|\Z)", text):
                raise UnreadableError("shells differ on a backslash at that place in $'...'")
            return text.replace("\\n", "\n")
        if self._skip("["):
            return self._arithmetic("[", "]")
        if self._skip("("):
            if self._next() == "(":
                return self._arithmetic("(", ")")
            text = self._substitution()
        elif self._skip("{"):
            text = self._braces(quoting)
        elif name := self._take(_PARAMETER):
            self._note_name()
            text = _variable(name[0])
        else:
            return "" if quoting == "bare" and self._next() == '"' else "$"
        return text + SPLIT * (quoting == "bare")

    def _note_name(self) -> None:
        if self._is_spliced and (following := MARK.match(self._text, self._at)):
            self.script.hazards.append(("name", following[0]))

    def _braces(self, quoting: Quoting) -> str:
        prefix, name = self._expect(_BRACED).groups("")
        if self._next() == "\0":
            self.script.hazards.append(("name", self._read_until("}", quoting)))
            return UNKNOWN
        if self._skip("["):
            self._arithmetic("[", "]")
        operator = self._expect(_BRACED_OPERATOR, "a ${...} is malformed")[0]
        if operator == ":":
            self._arithmetic("{", "}")
            return _variable(name)
        if prefix == "!" or operator == "@":
            self.script.hazards.append(("name", _variable(name)))
        # A pattern has quotes of its own, even inside double quotes.
        is_pattern = operator in ("#", "%", "/", "^", ",")
        if is_pattern and quoting == "document":
            text = self._pattern_in_document()
        else:
            text = self._read_until("}", "bare" if is_pattern or quoting == "bare" else "double")
        if operator.endswith("="):
            self.script.defaults.append((name, text))
        if prefix == "#":
            return NUMBER
        return _variable(name) + ("" if is_literal(text) else made_from(text))

    def _pattern_in_document(self) -> str:
        start, text = self._at, self._read_until("}", "bare")
        if not is_literal(self._text[start : self._at]):
            raise UnreadableError("dash takes no quotes in a ${x#pattern} inside a here-document")
        return text

    def _arithmetic(self, opener: str, closer: str) -> str:
        parts, depth = [], 1
        while depth:
            if not (character := self._next()):
                raise UnreadableError(f"a closing {closer} is missing")
            depth += (character == opener) - (character == closer)
            parts.append(self._part("double"))
        self.script.hazards.append(("arithmetic", with_variables("".join(parts))))
        return NUMBER

    def _substitution(self) -> str:
        first, outer_documents = len(self.script.commands), self._documents
        self._documents = []
        self.read_commands(in_parentheses=True)
        if self._documents:
            raise UnreadableError("a here-document must end inside its $(...)")
        self._documents = outer_documents
        return self._printed_since(first)

    def _backticks(self, quoting: Quoting) -> str:
        found = self._expect(_BACKTICKS, "a closing ` is missing")
        escapes = r'\\([\\$`"])' if quoting == "double" else r"\\([\\$`])"
        first = len(self.script.commands)
        inner = _Scanner(re.sub(escapes, r"\1", found[1]), self.script, self._is_spliced)
        inner.read_commands()
        if not is_literal(found[1]):
            self._edits.append((*found.span(1), re.sub(r"[\\`]", r"\\\g<0>", inner.rendered())))
        return self._printed_since(first)

    def _printed_since(self, first: int) -> str:
        commands = self.script.commands[first:]
        if prints_number(commands[-1].words) and all(c.is_piped for c in commands[:-1]):
            return NUMBER
        copies_input = any(c.words == ["cat"] and not (c.document or c.upstream) for c in commands)
        given = (text for c in commands for text in (*c.words, c.document or ""))
        return made_from("".join(given) + STDIN * copies_input)


def _variable(name: str) -> str:
    return mark("$@" if name == "*" else f"${name}")
