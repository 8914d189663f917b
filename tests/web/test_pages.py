import pytest

from qitos._web.response import Response
from qitos._web.webpage import html_to_markdown, pdf_to_text
from qitos.core.errors import ToolError
from qitos.kit import HTMLExtractText, HTTPGet
from support.http import Reply, serve
from support.pdf import make_pdf

RUSSIAN = "Съешь же ещё этих мягких французских булок, да выпей чаю. Это простой русский текст."


@pytest.mark.parametrize(
    ("text", "encoding", "content_type"),
    [
        ("naïve 日本語", "utf-8", "text/html"),
        ("“café” €5", "cp1252", "text/plain; charset=ISO-8859-1"),
        ("Größe, déjà vu", "latin-1", "text/plain"),
        ("日本語①", "cp932", 'text/html; charset="Shift_JIS"'),
        ('<meta charset="gb2312">中文𠀀', "gb18030", "text/html"),
        ('<meta content="text/html; charset=koi8-r">да', "koi8-r", "text/html"),
        ("<?xml version='1.0' encoding='iso-8859-2'?>Łódź", "iso-8859-2", "text/xml"),
        ('<meta charset="koi8-r">the header wins: é', "utf-8", "text/html; charset=utf-8"),
        ('<meta charset="utf-16">é', "utf-8", "text/html"),
        ("the mark wins: é", "utf-16", "text/plain; charset=latin-1"),
        ("é", "utf-8-sig", "application/json"),
        ("é", "utf-8", "text/plain; charset=nonsense"),
        ("é", "utf-8", "text/plain; charset=zlib"),
        (RUSSIAN, "cp1251", "text/plain"),
    ],
)
def test_charsets(text, encoding, content_type):
    reply = Reply(text.encode(encoding), headers={"Content-Type": content_type})
    with serve(lambda request: reply) as server:
        assert HTTPGet().run(server.url)["content"] == text


def test_a_character_that_the_limit_cuts_shows_as_damaged():
    headers = {"content-type": "text/plain; charset=utf-8"}
    assert Response("", 200, "OK", headers, "né".encode()[:2], True).text() == "n\ufffd"


def test_extraction_keeps_what_a_reader_sees():
    html = """<!DOCTYPE html><head><title> A &amp;
      B </title><style>p {}</style><!-- note --><body><svg><title>icon</title></svg>
      <p hidden>unseen<p>un<b>broken</b>   words&nbsp;here<br>next <i style="display: none">no</i>
      <ul><li>one<li><a href="/two">two</a> <a href="javascript:x()">three</a></ul>
      <pre>if a:\n    b</pre><table><tr><th>k<th>v<tr><td>1<td>2</table>"""
    result = HTMLExtractText().run(html, keep_links=True)
    assert result["title"] == "A & B"
    assert result["content"] == (
        "unbroken words here\nnext\n\none\ntwo (/two) three\n\nif a:\n    b\n\nk | v\n1 | 2"
    )
    short = HTMLExtractText().run(html, max_chars=8)
    assert (short["content"], short["length"], short["truncated"]) == ("unbroken", 8, True)


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("", ""),
        ("a < b", "a < b"),
        ("<div>" * 5000 + "deep", "deep"),
        ("<p>a</html><p>b", "a\n\nb"),
    ],
    ids=["empty", "plain", "deep", "past the end"],
)
def test_odd_input(html, text):
    assert HTMLExtractText().run(html)["content"] == html_to_markdown(html).text == text


def test_a_long_list_keeps_its_numbers_and_too_many_tags_are_cut(monkeypatch):
    monkeypatch.setattr("qitos._web.webpage.MAX_TAGS", 601)
    page = html_to_markdown("<ol>" + "<li>x" * 700)
    assert (page.text.splitlines()[-1], page.truncated) == ("- 600. x", True)


def test_links_use_the_base_and_inline_images_are_dropped():
    html = '<base href="/v2/"><a href="x">go</a> <img alt="logo" src="data:image/png;base64,AAAA">'
    text = html_to_markdown(html, "https://a.example/v1/").text
    assert text == "[go](https://a.example/v2/x) ![logo]()"


def test_a_damaged_or_empty_pdf_says_so():
    with pytest.raises(ToolError, match="cannot be read"):
        pdf_to_text(make_pdf("T", "text")[:200])
    with pytest.raises(ToolError, match="no text"):
        pdf_to_text(make_pdf("T", ""))
