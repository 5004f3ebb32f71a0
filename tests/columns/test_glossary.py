import pytest

from anollm_pipeline.columns.hints import Hints


@pytest.mark.parametrize(
    ("english", "others"),
    [
        (
            "invoice number",
            ["Rechnungsnummer", "Rechnung Nr.", "N° facture", "Número de factura", "factuurnr", "发票号码"],
        ),
        ("account", ["Sachkonto", "Compte", "Cuenta", "科目"]),
        ("customer code", ["Código cliente", "Codice cliente", "客户编码"]),
        ("amount", ["Betrag (EUR)", "Nettobetrag", "Montant TTC", "Importo", "金额"]),
        ("date", ["Buchungsdatum", "Fecha", "日期"]),
    ],
)
def test_a_name_hints_the_same_in_other_languages(english, others):
    assert {name: Hints.of(name) for name in others} == dict.fromkeys(others, Hints.of(english))
