import contextlib
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner_executor_shell.rendering import render
from support.shells import ATTACKS, SPOT, each_shell, filled, output_of

PRINTS = {
    "printf %s §": "§",
    'printf %s "§"': "§",
    "printf %s '§'": "§",
    "x='§'; printf %s \"$x\"": "§",
    "printf '[%s]' § a§b '§'\"§\"": "[§][a§b][§§]",
    "printf %s \"it's §\" 'a \"§'": "it's §a \"§",
    'printf %s \\"§\\" "\\"§"': '"§""§',
    'printf %s "$(printf %s § \'§\' "§")"': "§§§",
    "printf %s \"`printf %s § '§'`\"": "§§",
    'printf %s "`printf %s \\"§\\"`"': "§",
    'x=`y=\\`printf %s §\\`; printf %s "$y" "\\\\§"`; printf %s "$x"': "§\\§",
    "printf %s \"$(case a in a) printf %s '§';; (b|c) :;; esac)§\"": "§§",
    'printf %s "$( (printf %s §) # it\'s )\n)"': "§",
    "# it's § \"\nprintf %s a#'§' # §": "a#§",
    'printf %s ${u:-§} "${u:-§}" "${u:-"§"}" ${u:-\'§\'}': "§§§§",
    "printf %s \"${u:-'§'}\"": "'§'",
    'x=§.; printf %s "${x#§}" "${x#\'§\'}" ${x#"§"}': "...",
    "printf %s \\§ \"\\§\" '\\§' \\\\§": "§\\§\\§\\§",
    "printf %s $§ \"$§\" '$§' \\$§": "$§$§$§$§",
    'x=1; printf %s $x§ "$x§"': "1§1§",
    'set -- one two; printf %s "$1" § "$2" $#': "one§two2",
    'f() { printf %s "$1" §; }; f §': "§§",
    "cat <<EOF\n'§' \"§\" \\§ $§ \\$x ${u:-§}\nEOF": "'§' \"§\" \\§ $§ $x §\n",
    "cat <<EOF\n$(printf %s '§') `printf %s §`\nEOF\nprintf %s '§'": "§ §\n§",
    "cat <<'EOF'\n$x `a` \\§ $§ \\\nRUNNER_END\nEOF\nprintf %s '§'": (
        "$x `a` \\§ $§ \\\nRUNNER_END\n§"
    ),
    'cat <<-"E F"; cat <<\\B\n\t§\n\tE F\nit\'s $§\nB': "§\nit's $§\n",
    "cat <<'EOF' | cat\nit's\nEOF\nprintf %s §": "it's\n§",
    "cat <<EOF\na\\\nEOF\n'§'\nEOF": "aEOF\n'§'\n",
    "printf %s \\\n  §\\\n'§'": "§§",
    'for x in § "§"; do printf %s "$x"; done': "§§",
    "if [ § = '§' ]; then printf %s §; fi": "§",
    "case § in '§') printf %s §;; esac": "§",
    "sh -c 'printf %s \"$1\"' sh §": "§",
    "n=1; n=$((1 + 1)); sh -c 'printf %s \"$1\"' sh §; : $((n + 1))": "§",
    "env A=§ sh -c 'printf %s \"$A\"'": "§",
    "nice -n 1 nohup printf %s §": "§",
    'V=§ awk \'BEGIN { printf "%s", ENVIRON["V"] }\'': "§",
    "printf '%s\\n' § | sed 's/^never$//'": "§\n",
    "printf '%s\\0' .§ | xargs -0 printf %s": ".§",
    "find . -maxdepth 0 -exec printf %s .§ ';'": ".§",
    "v=§; trap 'printf %s \"$v\"' EXIT": "§",
    "v=§; eval 'printf %s \"$v\"'": "§",
}


@each_shell
@pytest.mark.parametrize("template", PRINTS)
def test_a_value_arrives_unchanged_wherever_it_stands(sh, template, tmp_path):
    for value in ("".join(ATTACKS), ""):
        expected = PRINTS[template].replace(SPOT, value)
        assert output_of(sh, tmp_path, filled(template, value)) == expected


def _inside(text, wrap):
    return text.map(lambda pair: wrap(*pair))


def _concatenated(parts):
    return st.lists(parts, min_size=1, max_size=3).map(
        lambda pairs: tuple(map("".join, zip(*pairs, strict=True)))
    )


def _literal(*texts):
    return st.sampled_from([text if isinstance(text, tuple) else (text, text) for text in texts])


def _backticks(command):
    return "`" + re.sub(r"[\\`]", r"\\\g<0>", command) + "`"


@st.composite
def _commands(draw, depth=2):
    """Shell text, and what it prints, which never ends in a newline."""
    common = [SPOT, SPOT, "a", f"${SPOT}"]
    quoted = [_literal(*common, " ", "'", "#", ")", (r"\$", "$"), rf"\{SPOT}")]
    quoted.append(_literal((f"${{u:-{SPOT}}}", SPOT)))
    if depth:
        inner = _commands(depth - 1)
        quoted.append(_inside(inner, lambda text, out: (f"$( {text}\n)", out)))
    single = _concatenated(_literal(*common, " ", '"', "\\a", f"\\{SPOT}", "$x", "`", "#", "("))
    word = _concatenated(
        _literal(*common, (r"\'", "'"), (rf"\{SPOT}", SPOT), (f"${{u:-'{SPOT}'}}", SPOT))
        | _inside(single, lambda text, out: (f"'{text}'", out))
        | _inside(_concatenated(st.one_of(quoted)), lambda text, out: (f'"{text}"', out))
    )
    kind = draw(st.sampled_from(["word", "document", "quoted document", "backticks", "compound"]))
    if kind.endswith("document"):
        text, out = draw(single if kind != "document" else _concatenated(st.one_of(quoted)))
        end = f"END{depth}"
        opener = end if kind == "document" else f"'{end}'"
        return f"cat <<{opener}\n{text}\n{end}\nprintf .", f"{out}\n."
    if kind == "word" or not depth:
        text, out = draw(word)
        return f"printf %s. {text}", f"{out}."
    text, out = draw(inner)
    if kind == "backticks":
        return f'x={_backticks(text)}; printf %s "$x"', out
    frames = ["{ %s\n}", "( %s\n)", "case a in a) %s\n;; esac", f"# '{SPOT}\n%s", "f() { %s\n}; f"]
    frame = (
        draw(st.sampled_from(frames)).replace("f()", f"f{depth}()").replace("; f", f"; f{depth}")
    )
    return frame % text, out


_values = st.lists(
    st.sampled_from(ATTACKS) | st.text(st.characters(codec="utf-8", exclude_characters="\0"))
).map("".join)


@each_shell
@settings(max_examples=100)
@given(command=_commands(), value=_values)
def test_generated_commands_print_their_values_unchanged(sh, tmp_path, command, value):
    template, expected = command
    assert output_of(sh, tmp_path, filled(template, value)) == expected.replace(SPOT, value)


_SYNTAX = [
    *"'\"`\\$(){}[];|#=\n",
    *[SPOT, SPOT, f" {SPOT} ", " ", "$(", "$((", "))", "${x:-", "${x#", "${x:", "$'", "$x", '"$@"'],
    *["<<EOF\n", "<<'EOF'\n", "\nEOF\n", "<<<", "&&", "||", "[[ ", " ]]", " -eq ", "x=", "; "],
    *["echo ", "printf %s ", "eval ", "sh -c ", "| sh", "env ", "xargs ", "read x", "cat ", "let "],
    *["case x in ", "esac", ";;", "f() { ", "; }", "f ", "set -- ", "test ", "-v ", "export "],
]
_soup = st.lists(st.sampled_from(_SYNTAX), max_size=12).map("".join)


@each_shell
@settings(max_examples=300)
@given(before=_soup, after=_soup, value=st.sampled_from([*ATTACKS, "./pwn"]))
def test_no_text_around_a_value_makes_it_run(sh, tmp_path, before, after, value):
    (tmp_path / "pwn").write_text("#!/bin/sh\ntouch pwned\n")
    (tmp_path / "pwn").chmod(0o755)
    with contextlib.suppress(ValueError):
        output_of(sh, tmp_path, filled(before + SPOT + after, value))


@settings(max_examples=1000)
@given(st.lists(st.sampled_from([*_SYNTAX, *"<>&\0"]) | st.text(max_size=2)), st.text())
def test_any_text_is_rendered_or_refused(parts, value):
    with contextlib.suppress(ValueError):
        assert "\0" not in render({"command": filled("".join(parts) + SPOT, value)}).command


@pytest.mark.parametrize("opener", ["$(", "(", '"$(', "${x:-", "eval ", "env ", "$(("])
def test_deep_nesting_is_refused(opener):
    with pytest.raises(ValueError, match="outside value"):
        render({"command": filled(opener * 5000 + SPOT, "a b")})


def test_a_file_name_that_is_not_utf8_keeps_its_bytes(tmp_path):
    assert output_of(["sh"], tmp_path, filled("printf %s §", "caf\udce9")) == "caf\udce9"
