import pytest

from anollm_pipeline.errors import UserError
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
        ("城市,金额\n北京,1\n", "gb18030"),
        ("日付,店名\n東京,1\n", "cp932"),
        ("Дата,Сумма\nЁж,1\n", "cp1251"),
        ("shop,n\nShell,1\n", "utf-16-le"),
        ("shop,n\nMüller,1\n", "utf-16-le"),
    ],
)
def test_another_encoding_is_asked_for_and_then_read(read, text, encoding):
    with pytest.raises(UserError, match="set encoding"):
        read(text.encode(encoding))
    assert read(text.encode(encoding), encoding=encoding)[0].equals(read(text)[0])


def test_a_stray_byte_does_not_garble_a_utf_8_file(read):
    with pytest.raises(UserError, match="another encoding than the rest"):
        read(CLEAN.encode() + BODY.encode("cp1252"))
