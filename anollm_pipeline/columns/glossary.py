"""The words of column names in German, French, Spanish, Portuguese, Italian, Dutch and Chinese, in English.

They are written as `names.words` gives them. A word that also means something else in English is left out.
"""

_WORDS = {
    "number": "nummer numero 号 号码",
    "id": "identifiant identificador kennung referenz referencia riferimento 编号",
    "code": "codigo codice cod schlussel kennzeichen blz siret siren nif cif cpf cnpj 代码 编码",
    "zip": "plz postleitzahl cep 邮编",
    "type": "typ tipo soort 类型",
    "category": "kategorie categorie categoria 类别",
    "account": "konto compte cuenta conta conto rekening 账号 账户 科目",
    "phone": "telefon telefono telefone telefoon 电话",
    "supplier": "lieferant kreditor fournisseur proveedor fornecedor fornitore leverancier 供应商",
    "customer": "kunde debitor cliente klant 客户",
    "employee": "mitarbeiter salarie empleado funcionario dipendente medewerker 员工",
    "store": "filiale magasin tienda loja negozio winkel 门店 商户",
    "department": "abteilung kostenstelle departement departamento reparto afdeling kostenplaats 部门",
    "product": "artikel produkt produit producto produto prodotto 商品 产品",
    "name": "nom nombre nome naam 名称 姓名",
    "invoice": "rechnung facture factura fatura fattura factuur 发票",
    "order": "bestellung auftrag commande pedido ordine 订单",
    "document": "beleg buchung documento boeking 凭证 单据 交易",
    "amount": "betrag umsatz summe saldo montant solde importe monto valor importo bedrag 金额 余额",
    "price": "preis kosten prix precio preco prezzo prijs 价格 单价",
    "quantity": "menge anzahl quantite cantidad quantidade quantita aantal 数量",
    "weight": "gewicht poids peso 重量",
    "note": "kommentar bemerkung notiz verwendungszweck commentaire remarque comentario observaciones "
    "observacao commento opmerking 备注 评论",
    "description": "beschreibung bezeichnung libelle descripcion concepto descricao descrizione causale "
    "omschrijving 描述 摘要",
    "date": "datum fecha 日期",
    "time": "zeit zeitstempel heure hora tijd 时间",
}
_ENGLISH = {word: english for english, words in _WORDS.items() for word in words.split()}
# German, Dutch and Chinese join their words, as in Rechnungsbetrag. Longer endings are tried first.
_JOINED = ["nummer", "konto", "betrag", "preis", "menge", "datum", "zeit", "bedrag", "prijs", "rekening"]
_ENDINGS = sorted([*_JOINED, *(word for word in _ENGLISH if not word.isascii())], key=len, reverse=True)
_LINKS = {"de", "d", "du", "del", "di", "do", "da"}
_HEADS = {"number", "no", "num", "id", "code", "type", "account"}


def in_english(words: list[str]) -> list[str]:
    """A name's words, translated and in English order: Numéro de facture gives invoice and number."""
    english = [part for word in words for part in _translated(word)]
    if english == words:
        return words
    english = [word for word in english if word not in _LINKS]
    return [*english[1:], english[0]] if english[0] in _HEADS and english[-1] not in _HEADS else english


def _translated(word: str) -> list[str]:
    if word in _ENGLISH:
        return [_ENGLISH[word]]
    for ending in (*_ENDINGS, "nr"):
        if (stem := word.removesuffix(ending)) not in (word, ""):
            known = [_ENGLISH[form] for form in (stem, stem[:-1], stem + "ung") if form in _ENGLISH]
            if known or ending != "nr":
                return [known[0] if known else stem, _ENGLISH.get(ending, ending)]
    return [word]
