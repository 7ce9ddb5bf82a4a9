"""Edges and mistakes. The examples of docs/reference/plan/functions.md run in test_docs.py."""

import re
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.expressions.values import ExpressionError

KEY = "'0123456789abcdef0123456789abcdef'"
CASES = {
    "@TRIM(' it is Ada\\'s ')": "it is Ada\\'s",
    "@UPPER(@ADD(1,2)) @LENGTH(@POW(10,3))": "3 4",
    "[@LPAD(a,3)] [@RPAD(a,3,'')] [@LPAD(a,-1,x)]": "[  a] [a] [a]",
    "@SUBSTR(abc,-9) [@SUBSTR(abc,5)] [@SUBSTR(abc,1,-1)] [@SUBSTR(abc,0,0)]": "abc [] [] []",
    "@REPLACE(a.a,a,'$&$1')": "$&$1.a",
    "@REPLACE(abc,'(?<m>b)','[$`|$&|$<m>|$$|$2|$10]',g)": "a[a|b|b|$|$2|b0]c",
    "@REPLACE(Aa,a,x,i) @REPLACE(ab,'(x)?b','$1!',g)": "xa a!",
    "@REPLACE(é-1.٣,'[\\w-.]',_,g) @REPLACE(٣3,'\\d',_,g)": "é___٣ ٣_",
    "@HTMLUNESCAPE('&amp;lt;')": "&lt;",
    "@ADD(9007199254740993,2) @ADD(0.1,0.2) @ADD('',1)": "9007199254740995 0.30000000000000004 1",
    "@DIVIDE(1,0) @DIVIDE(-1,0) @DIVIDE(0,0) @MODULUS(1,0)": "Infinity -Infinity NaN NaN",
    "@SQRT(-1) @LOG(0) @ASIN(2) @EXP(1000) @MULTIPLY(a,2)": "NaN -Infinity NaN Infinity NaN",
    "@POW(10,21) @POW(10,-7) @POW(9,999999999) @POW(-8,0.5)": "1e+21 1e-7 Infinity NaN",
    "@MAX(1,a) @MIN(a,1) @FLOOR(@DIVIDE(-1,0))": "NaN NaN -Infinity",
    "@ROUND(0.49999999999999994) @CEIL(-0.5) @MODULUS(5.5,2)": "0 0 1.5",
    "@STRINGIFY(@DIVIDE(5,2.5))": "2",
    "[@PATHPARSE(a,dir)] [@PATHPARSE(.rc,ext)] @PATHPARSE(/a,dir)": "[] [] /",
    "@PATHPARSE(a/b/,base)": "b",
    "@PATHJOIN() @PATHJOIN('',a,'') @PATHNORMALIZE(//a/../..) @PATHJOIN(a,../..)": ". a / ..",
    "@URLPARSE('HTTPS://Example.org:443',href)": "https://example.org/",
    "@URLPARSE('http://[::1]:81/a/../b c//.?q#',href)": "http://[::1]:81/b%20c//?q",
    "@URLPARSE('https://one.example\\@two.example/',host)": "one.example",
    "[@URLPARSE(http://a,search)] @URLPARSE(s3://bucket/key,hostname)": "[] bucket",
    "@SUBSTR(@HASH(abc,SHA3-256),0,8) @SUBSTR(@HASH(abc,sha512),0,8)": "3a985da7 ddaf35a1",
    "@DATEFORMAT(20240131,'','','',M) @DATEFORMAT(20240131,'','','',Q)": "20240229 20240430",
    "@DATEFORMAT(20230229) @DATEFORMAT(nope) @LASTDAY(20241301)": " ".join(["Invalid date"] * 3),
    "@DATEFORMAT('2024/3/5 and more','YYYY-MM-DD') @DATEFORMAT('')": "2024-03-05 20240305",
    "@DATEFORMAT('5 MARZO 24','D MMMM YY',L,es)": "05/03/2024",
    "@DATEFORMAT('Mar 5th, 12:30 am','MMM Do, h:mm a','YYYY-MM-DD HH:mm')": "2024-03-05 00:30",
    "@DATEFORMAT('2025-W01-1','GGGG-[W]WW-E',YYYYMMDD)": "20241230",
    "@DATEFORMAT('Monday 20240305','dddd YYYYMMDD')": "Invalid date",
    "@DATEFORMAT(20210101,'','gggg-ww') @DATEFORMAT(20210101,'','gggg-ww',de)": "2021-01 2020-53",
    "@GETDATE('ddd MMM',es,M,-2) @GETDATE('D MMMM',ru) @GETDATE(MMMM,ru)": "vie. ene. 5 марта март",
    "@GETDATE(MMM,en,d,0,false) @GETDATE(LL,pt-BR)": "Mar 5 de março de 2024",
}
MISTAKES = {
    "@LPAD(a,many,0)": "the length must be a number",
    "@STRINGIFY(@GV(missing))": "empty or not set",
    "@REPLACE(a,'(',b,g)": "bad regular expression",
    "@PATHPARSE(a,suffix)": "one of root, dir",
    "@URLPARSE(example.org,host)": "must start with a scheme",
    "@HASH(a,md6)": "md6",
    "@HASH(a,md5,hexa)": "one of hex",
    "@ENCRYPT(a,aes-256-cbc,short)": "a key of 32 bytes, not 5",
    f"@ENCRYPT(a,aes-256-gcm,{KEY})": "unknown cipher",
    f"@DECRYPT(abcd,aes-256-cbc,{KEY})": "as iv:text",
    f"@DECRYPT('00:00',aes-256-cbc,{KEY})": "the text is damaged",
    "@UUIDV5(a,b)": "'b' is not a UUID",
    "@RANDOM(0,5,1)": "the lower one first",
    "@GETDATE(L,klingon)": "unknown language",
    "@GETDATE(L,en,fortnights)": "unknown unit",
    "@GETDATE(L,en,y,99999)": "outside the years",
}


@pytest.mark.parametrize(("text", "expected"), CASES.items())
def test_result(run, text, expected):
    assert run(text) == expected


@pytest.mark.parametrize(("text", "reason"), MISTAKES.items())
def test_mistake(run, text, reason):
    with pytest.raises(ExpressionError, match=re.escape(reason)):
        run(text)


def test_a_die_shows_one_to_six(run):
    assert {run("@RANDOM(0,1,6)") for _ in range(500)} == set("123456")
    assert all(re.fullmatch(r"0\.\d\d", run("@RANDOM(2)")) for _ in range(200))
    assert 0 <= float(run("@RANDOM()")) < 1


@given(
    text=st.text(),
    cipher=st.sampled_from(["aes-256-cbc", "AES256", "aes-256-ctr", "aes-256-cfb", "aes-256-ecb"]),
)
def test_what_is_encrypted_decrypts(run, text, cipher):
    assert run(f"@DECRYPT(@ENCRYPT(@GV(x),{cipher},{KEY}),{cipher},{KEY})", x=text) == text


def test_keys_and_decrypted_text_are_masked(run):
    encrypted = run(f"@ENCRYPT('open sesame',aes-256-cbc,{KEY})")
    assert encrypted != run(f"@ENCRYPT('open sesame',aes-256-cbc,{KEY})")
    run(f"@DECRYPT('{encrypted}',aes-256-cbc,{KEY})")
    assert run.secrets.mask(f"open sesame {KEY}") == "*** '***'"


def test_days_keep_the_clock_and_hours_elapse_across_a_clock_change(run):
    run.zone = ZoneInfo("Europe/Madrid")

    def shifted(start, by):
        return run(f"@DATEFORMAT('{start}','YYYY-MM-DD HH:mm','DD HH:mmZ',en,{by})")

    assert shifted("2024-03-30 12:00", "d,1") == "31 12:00+02:00"
    assert shifted("2024-03-30 12:00", "h,24") == "31 13:00+02:00"
    assert shifted("2024-03-30 02:30", "d,1") == "31 03:30+02:00"
    assert shifted("2024-10-27 02:30", "h,1") == "27 02:30+01:00"


@given(
    seconds=st.integers(0, 4 * 10**9),
    pattern=st.sampled_from(["LLLL s", "gggg ww e LTS", "GGGG WW E HH mm ss", "YYYY DDDD LTS Z"]),
    language=st.sampled_from(["en", "es", "fr", "de", "ru", "en-GB"]),
)
def test_a_written_date_reads_back(run, seconds, pattern, language):
    written = f"@DATEFORMAT({seconds},X,'{pattern}',{language})"
    assert run(f"@DATEFORMAT({written},'{pattern}',X,{language})") == str(seconds)
