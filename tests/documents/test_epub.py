import zipfile
from pathlib import Path

import pytest

from support.agents import run_tools

BOOK = {"path": "b.epub"}
PACKAGE = """<?xml version="1.0"?><package xmlns="http://www.idpf.org/2007/opf">
<metadata xmlns:dc="http://purl.org/dc/elements/1.1/"><dc:title>Sea</dc:title>
<dc:creator>Anon</dc:creator></metadata><manifest>
<item id="a" href="text/a.xhtml"/><item id="z" href="text/z%20z.xhtml"/>
<item id="nav" href="nav.xhtml" properties="nav"/>
<item id="ncx" href="toc.ncx" media-type="application/x-dtbncx+xml"/>
</manifest><spine><itemref idref="z"/><itemref idref="a"/></spine></package>"""
NAV = """<!DOCTYPE html><html xmlns="http://www.w3.org/1999/xhtml"><body><nav><ol>
<li><a href="text/z%20z.xhtml">Leaving <i>port</i></a></li>
<li><a href="text/z%20z.xhtml#s">A section</a></li></ol></nav></body></html>"""
NCX = """<ncx xmlns="http://www.daisy.org/z3986/2005/ncx/"><navMap><navPoint>
<navLabel><text>Old style</text></navLabel><content src="text/z z.xhtml"/>
</navPoint></navMap></ncx>"""
MEMBERS = {
    "mimetype": "application/epub+zip",
    "META-INF/container.xml": '<container><rootfile full-path="OPS/book.opf"/></container>',
    "OPS/book.opf": PACKAGE,
    "OPS/nav.xhtml": NAV,
    "OPS/toc.ncx": NCX,
    "OPS/text/a.xhtml": (
        '<?xml version="1.0" encoding="iso-8859-1"?><html><head><title/></head><body>'
        "<h1>Tempête</h1><p>A whale, a whale, and white foam.</p><p>The white whale rose.</p>"
    ).encode("latin-1"),
    "OPS/text/z z.xhtml": "<p>The sails were white.</p><p>我们看见了鲸鱼。</p>",
}


def write_book(changes=()):
    with zipfile.ZipFile("b.epub", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in (MEMBERS | dict(changes)).items():
            if content is not None:
                archive.writestr(name, content)


@pytest.mark.parametrize(
    ("changes", "title"),
    [
        ({}, "Leaving port"),
        ({"OPS/nav.xhtml": None}, "Old style"),
        ({"OPS/nav.xhtml": "<broken", "OPS/toc.ncx": None}, "The sails were white."),
    ],
)
def test_chapters_are_in_spine_order(changes, title):
    write_book(changes)
    [listing] = run_tools("epub", ("list_chapters", BOOK))
    assert (listing["title"], listing["authors"]) == ("Sea", ["Anon"])
    assert [chapter["title"] for chapter in listing["chapters"]] == [title, "Tempête"]


def test_reading_in_pieces():
    write_book()
    start, rest, beyond = run_tools(
        "epub",
        ("read_chapter", {**BOOK, "chapter_index": 1, "max_chars": 9}),
        ("read_chapter", {**BOOK, "chapter_index": 1, "offset": 9}),
        ("read_chapter", {**BOOK, "chapter_index": 2}),
    )
    assert (start["content"], start["next_offset"], start["truncated"]) == ("Tempête\n\n", 9, True)
    assert rest["content"] == "A whale, a whale, and white foam.\n\nThe white whale rose."
    assert "from 0 to 1" in beyond["error"]


def test_search_puts_the_phrase_first():
    write_book()
    queries = ("WHITE whale", "鲸鱼", "TEMPÊTE", "kraken (")
    phrase, chinese, accent, nothing = run_tools(
        "epub", *[("search", {**BOOK, "query": query, "top_k": 2}) for query in queries]
    )
    assert [hit["snippet"][:9] for hit in phrase["hits"]] == ["The white", "A whale, "]
    assert (phrase["hits"][0]["chapter_index"], phrase["hits"][0]["offset"]) == (1, 44)
    assert (chinese["hits"][0]["chapter_index"], len(accent["hits"])) == (0, 1)
    assert nothing["hits"] == []


LOCKED = '<encryption><CipherReference URI="OPS/text/a.xhtml"/></encryption>'
ENTITIES = '<!DOCTYPE p [<!ENTITY a "aaaa">]><package>&a;</package>'


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"OPS/text/a.xhtml": b" " * 10_000_001}, "too large unzipped"),
        ({"OPS/text/a.xhtml": None}, "has no OPS/text/a.xhtml"),
        ({"META-INF/container.xml": None}, "not an EPUB"),
        ({"META-INF/encryption.xml": LOCKED}, "DRM"),
        ({"OPS/book.opf": ENTITIES}, "EntitiesForbidden"),
        ({"OPS/book.opf": "<package/>"}, "no chapters"),
    ],
)
def test_a_bad_book_says_what_is_wrong(changes, error):
    write_book(changes)
    [result] = run_tools("epub", ("read_chapter", {**BOOK, "chapter_index": 1}))
    assert error in result["error"]


def test_a_member_that_lies_about_its_size_is_not_inflated():
    with zipfile.ZipFile("b.epub", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("META-INF/container.xml", b" " * 20_000_000)
        archive.filelist[0].file_size = 10
    Path("text.epub").write_text("not a zip file")
    results = run_tools("epub", ("list_chapters", BOOK), ("list_chapters", {"path": "text.epub"}))
    assert all("is damaged" in result["error"] for result in results)
