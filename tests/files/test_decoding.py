import codecs

import pytest

from anollm_pipeline.errors import UserError
from anollm_pipeline.files import read_file
from tests.files.samples import BODY, CLEAN


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "shop", ["Müller", "é", "£3", "Joe’s", "Conceição", "Größe", "Acme™ 3×4", "1\xa0234 €"]
)
def test_western_text_is_read_from_a_lone_cell_on_the_last_line(read, encoding, shop):
    rows, _, _ = read(("shop,n\n" + f"{'Shell' * 20},1\n" * 3000 + f"{shop},2").encode(encoding))
    assert rows["shop"].iloc[-1] == shop


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("name", ["上海", "§¶ ©®™ 😀", "Hämäläinen"])
def test_unicode_is_never_taken_for_something_else(read, encoding, name):
    assert list(read(f"{name},n\r\na,1\r\n".encode(encoding))[0]) == [name, "n"]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Datum;Částka;Zpráva pro příjemce\n01.02.2026;-1 200,50;Nájemné březen\n", "cp1250"),
        ("Datum;Částka;Měna\n" + "01.02.2026;-1200,50;CZK\n" * 500, "cp1250"),
        ("Data;Tytuł\n1;Opłata za prąd\n", "cp1250"),
        ("Tarih;Açıklama\n1;Şişli ödeme\n", "cp1254"),
        ("shop,amount\n" + "Shell,£12.50\n" * 500, "cp1252"),
        ("城市,金额\n北京,1\n", "gb18030"),
        ("日付,店名\n東京,1\n", "cp932"),
        ("Дата,Сумма\nЁж,1\n", "cp1251"),
    ],
    ids=lambda value: value[:8],
)
def test_a_windows_code_page_is_read_and_named(read, tmp_path, text, encoding):
    assert read(text)[0].equals(read(text.encode(encoding))[0])
    assert codecs.lookup(read_file(tmp_path / "rows.csv").encoding).name == encoding


@pytest.mark.parametrize("text", ["shop,n\nShell,1\n", "shop,n\nMüller,1\n"])
def test_utf_16_with_no_mark_is_asked_for_and_then_read(read, text):
    with pytest.raises(UserError, match="set encoding"):
        read(text.encode("utf-16-le"))
    assert read(text.encode("utf-16-le"), encoding="utf-16-le")[0].equals(read(text)[0])


def test_a_stray_byte_does_not_garble_a_utf_8_file(read):
    with pytest.raises(UserError, match="another encoding than the rest"):
        read(CLEAN.encode() + BODY.encode("cp1252"))


@pytest.mark.parametrize(
    "shop", ["José", "Café", "Nestlé", "Škoda", "Ibáñez", "Århus", "Göteborg", "Però", "– ½"]
)
def test_a_pound_sign_beside_one_foreign_word_stays_a_pound(read, shop):
    rows, _, _ = read(("shop,amount\n" + "Shell,£12\n" * 50 + f"{shop},£3\n").encode("cp1252"))
    assert rows.iloc[-1].tolist() == [shop, "£3"]
