"""What a column's name says about its cells. The cells have the last word; see `roles`."""

from dataclasses import dataclass
from typing import Self

from anollm_pipeline.columns.glossary import in_english
from anollm_pipeline.columns.names import words


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_IDS = _set("id uuid guid key pk no nr nbr num number ref reference code cd seq serial")
_CODES = _IDS | _set(
    "zip zipcode postcode type status category class kind group sku mcc sic naics ean upc isbn iban "
    "ssn phone tel telephone fax account acct gl port"
)
# Things that come back in row after row, against things that are new with every night's rows.
_PARTIES = _set(
    "merchant vendor supplier payee payer customer client employee user company employer store shop "
    "branch department dept centre center card product location city country region address name brand "
    "manufacturer counterparty beneficiary buyer seller cardholder member patient facility provider"
)
_LASTING = _set("zip zipcode postcode postal account acct iban sku phone email device")
_EVENTS = _set(
    "order invoice transaction trans txn tx doc document receipt voucher journal entry ticket request "
    "session event trip claim booking shipment payment expense record row batch run load trace case"
)
_MEASURES = _set(
    "amount amt price cost total sum value qty quantity count balance salary wage pay income revenue sales "
    "spend fee fare tax profit age weight height length size distance duration score reading odometer "
    "per days hours minutes years rank mileage volume population bytes cents seconds ms temperature"
)
_FREE_TEXT = _set(
    "memo note notes comment comments remark remarks text message body narrative review feedback post tweet "
    "content justification"
)
_DESCRIPTIONS = _set("description desc descr title subject summary reason purpose detail details")
_TIMES = _set("date time timestamp datetime ts at on dt day epoch")
_LOADS = _set(
    "load loaded loading ingest ingested ingestion etl elt extract extracted export exported import "
    "imported inserted sync synced snapshot refresh refreshed batch fivetran airbyte sdc dbt dw dwh"
)


@dataclass(frozen=True)
class Hints:
    measure: bool  # total_amount, number of cars
    code: bool  # VendorID, zip, payment_type
    party: bool  # merchant, store
    lasting: bool  # what is there to be used again: customer_id, card_no, zip
    event: bool  # invoice
    event_id: bool  # invoice_no, batch_id
    free_text: bool  # memo
    description: bool  # which may be free text or the label of a code
    time: bool
    date: bool  # a point in time for certain, which a response time is not
    load: bool  # loaded_at, _etl_time

    @classmethod
    def of(cls, name: str) -> Self:
        parts = in_english(words(name)) or [""]
        for suffix in ("id", "code", "no", "number"):  # run together, as in vendorid
            if (stem := parts[-1].removesuffix(suffix)) != parts[-1] and stem in _PARTIES | _EVENTS | _CODES:
                parts[-1:] = [stem, suffix]
                break
        every, last = set(parts), parts[-1]
        counted = parts[0] in ("n", "num", "number", "no", "nr", "count") and len(parts) > 1
        code = not counted and (last in _CODES or parts[0] in ("id", "code"))
        event = last in _EVENTS - {"claim", "payment", "expense", "load"}  # those also name amounts
        thing = (event or last in _PARTIES) and "per" not in every  # as in sales order
        measure = not code and (counted or (not thing and bool(every & _MEASURES)))
        return cls(
            measure=measure,
            code=code,
            party=last in _PARTIES,
            lasting=parts[-2 if last in _IDS and len(parts) > 1 else -1] in _PARTIES | _LASTING,
            event=event,
            event_id=last in _IDS - {"code", "cd"} and len(parts) > 1 and parts[-2] in _EVENTS,
            free_text=last in _FREE_TEXT,
            description=bool(every & _DESCRIPTIONS),
            time=last in _TIMES or parts[0] in ("date", "time"),
            date="date" in (last, parts[0]) or (last in _TIMES - {"time"} and not measure),
            load=bool(every & _LOADS),
        )
