"""The reader that follows the manual's pages notices a page that is wrong."""

import pytest

from support.pages import Reader

WRONG_PAGES = {
    "other text": "```console\n$ echo one\ntwo\n```",
    "a line too few": "```console\n$ echo one; echo two\none\n```",
    "a line too many": "```console\n$ echo one\none\ntwo\n```",
    "another date": "```console\n$ echo 2030-01-01\n2030-01-02\n```",
    "another run": "```console\n$ echo 111111111111 222222222222\naaaaaaaaaaaa aaaaaaaaaaaa\n```",
    "a failure": "```sh\nfalse\n```",
    "a failure that is not shown": "```console\n$ echo no errors; false\nno errors\n```",
    "an error that exits with 0": "```console\n$ echo error: no\nerror: no\n```",
    "output of no command": "```console\none\n```",
    "a block with no use": "```yaml\nchains: []\n```",
    "an indented block": "  ```sh\n  false\n  ```",
    "a stale diff": "```text file=a\none\n```\n```diff file=a\n-two\n+three\n```",
}


@pytest.mark.parametrize("page", WRONG_PAGES.values(), ids=WRONG_PAGES)
def test_a_wrong_page_fails(sandbox, page):
    with pytest.raises(AssertionError):
        Reader(sandbox).follow(sandbox.write_file("page.md", page))


def test_a_right_page_passes(sandbox):
    page = "```console\n$ echo made | tee a; echo error: no; false\n…\nerror: no\n```"
    Reader(sandbox).follow(sandbox.write_file("page.md", page))
    assert sandbox.lines("a") == ["made"]
