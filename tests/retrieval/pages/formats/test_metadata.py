import pytest

from sidecar.retrieval.pages.formats import Unreadable
from tests.retrieval.pages.formats.reading import PROSE, markdown_of, read, written
from tests.retrieval.pages.formats.test_walls import json_ld


@pytest.mark.parametrize(
    "stated",
    [
        '<meta property="article:published_time" content="2019-03-04T23:30:00-08:00">',
        '<meta name="DC.date" content="2019-03-04">',
        '<meta name="citation_publication_date" content="2019/3/4">',
        '<meta name="parsely-pub-date" content="2019-03-04T10:00:00Z">',
        '<meta name="date" content="Mon, 04 Mar 2019 10:00:00 GMT">',
        '<meta property="article:modified_time" content="2019-03-04">',
        '<meta property="article:modified_time" content="2024-01-01">' + json_ld(datePublished="2019-03-04"),
        json_ld(datePublished="March 4, 2019"),
        json_ld(dateCreated="4 March 2019"),
        json_ld(**{"@graph": [{"@type": "Review", "datePublished": "2024-01-01"}, {"datePublished": "2019-03-04"}]}),
        '<time datetime="2019-03-04 10:00">Monday</time>',
        "<time>March 4th, 2019</time>",
        '<span itemprop="datePublished" content="2019-03-04">Monday</span>',
        '<time datetime="2024-01-01">a</time><time class="published" datetime="2019-03-04">b</time>',
        '<aside><time datetime="2024-01-01">a</time></aside><article><time datetime="2019-03-04">b</time></article>',
        '<article><h1>Pier</h1><time datetime="2019-03-04">b</time></article><article><time datetime="2024-01-01">',
    ],
)
def test_the_date_is_the_page_s_own(stated):
    assert read(stated + PROSE).date == "2019-03-04"


@pytest.mark.parametrize(
    "stated",
    [
        '<meta name="date" content="0001-01-01">',
        '<meta name="date" content="2019-13-45">',
        '<meta name="date" content="03/04/2019">',
        '<time datetime="PT20M">20 minutes</time>',
        '<time datetime="2024-01-01">a</time><time datetime="2023-01-01">b</time>',
        '<footer><time datetime="2024-01-01">today</time></footer>',
        '<p>The treaty, which took eleven years to agree, ends on <time datetime="2031-01-01">New Year\'s Day</time>'
        " unless both of the countries renew it before then.</p>",
        json_ld(**{"@type": "Comment", "datePublished": "2024-01-01"}),
        '<script type="application/ld+json">{"datePublished": </script>',
    ],
)
def test_a_date_that_may_not_be_the_page_s_is_left_out(stated):
    assert read(stated + PROSE).date is None


def test_the_title_is_the_page_s_and_not_a_drawing_s():
    assert read(f"<body><svg><title>Logo</title></svg><title> Tide\ntables </title>{PROSE}").title == "Tide tables"


def test_links_start_from_the_base_and_lead_only_to_pages():
    page = '<base href="/v2/"><p>See <a href="a?b=1#c">the list</a>, or <a href="javascript:x()">press here</a> now.'
    assert written(read(page), with_links=True) == "See [the list](https://site.example/v2/a?b=1#c), or press here now."


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("big5", "big5hkscs", "香港嘅天氣"),
        ("big5", "cp950", "價格 €5"),
        ("euc-kr", "cp949", "똠방각하"),
        ("ks_c_5601-1987", "cp949", "똠방각하"),
        ("gb2312", "gb18030", "朱镕基"),
        ("gbk", "gb18030", "𠀀字"),
        ("x-gbk", "gbk", "朱镕基"),
        ("shift_jis", "cp932", "①髙橋"),
        ("x-sjis", "cp932", "①髙橋"),
        ("windows-31j", "cp932", "①髙橋"),
        ("euc-jp", "euc_jp", "東京の天気"),
        ("iso-2022-jp", "iso2022_jp", "東京の天気"),
        ("iso-8859-1", "cp1252", "“café” €5"),
        ("us-ascii", "cp1252", "“café”"),
        ("iso-8859-9", "cp1254", "“Muğla”"),
        ("tis-620", "cp874", "“ไทย”"),
        ("windows-874", "cp874", "“ไทย”"),
        ("iso-8859-8-i", "iso8859_8", "שלום"),
        ("koi8-r", "koi8_r", "Привет"),
        ("x-mac-cyrillic", "mac_cyrillic", "Привет"),
        ("windows-1251", "cp1251", "Привет"),
    ],
)
def test_a_charset_means_what_it_means_to_a_browser(label, codec, text):
    body = f"<p>{text}</p>".encode(codec)
    assert markdown_of(body, charset=label) == text
    assert markdown_of(f'<meta charset="{label}">'.encode() + body) == text
    assert markdown_of(f'<meta content="text/html; charset={label}" http-equiv="Content-Type">'.encode() + body) == text


@pytest.mark.parametrize("label", ["", "nonsense", "utf-7", "hex", "unicode_escape", "idna", "utf-16"])
def test_a_page_that_names_no_charset_of_the_web_is_utf_8(label):
    assert markdown_of(f'<meta charset="{label}"><p>Café +AGE- \\x41</p>') == "Café +AGE- \\x41"


@pytest.mark.parametrize("codec", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_beats_the_header(codec):
    assert markdown_of("<p>Café</p>".encode(codec), charset="iso-8859-1") == "Café"


def test_one_bad_byte_costs_one_character():
    assert markdown_of(b"<p>Caf\xc3\xa9 \xff ok", charset="utf-8") == "Café \ufffd ok"


def test_the_first_bytes_tell_the_format_where_the_header_does_not():
    assert markdown_of("<!doctype html><p>A <b>page</b>", "application/octet-stream") == "A page"
    assert markdown_of("<html>\n  <p>Source", "text/plain") == "```\n<html>\n  <p>Source\n```"
    assert (
        markdown_of('{"a": [1]}', "application/json", url="https://site.example/a.json") == '```json\n{"a": [1]}\n```'
    )
    with pytest.raises(Unreadable, match="not HTML, text, PDF"):
        read(b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "text/html")
