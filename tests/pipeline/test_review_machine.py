"""Nights and verdicts in a random order, beside a plain model of what each reviewer saw."""

import random
import sqlite3
from collections import Counter, defaultdict
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import NamedTuple
from zoneinfo import ZoneInfo

import pandas as pd
import pytest

from anollm_pipeline.errors import UserError
from anollm_pipeline.pipeline.monthly.figures import figures
from anollm_pipeline.pipeline.monthly.month import Month
from anollm_pipeline.pipeline.publish.follow import publish_now
from anollm_pipeline.pipeline.report.tally import tally
from anollm_pipeline.pipeline.review import history
from anollm_pipeline.pipeline.review.verdicts import VERDICTS, Verdict, record
from anollm_pipeline.pipeline.review.workbook import write_queue
from anollm_pipeline.pipeline.score.scoring import score
from anollm_pipeline.store import sql
from anollm_pipeline.store.records import now
from anollm_pipeline.store.views import Views
from anollm_pipeline.store.write_lock import writing
from anollm_pipeline.web.inbox import Filters, Inbox
from anollm_pipeline.web.index import Index
from tests.pipeline.cards import week
from tests.pipeline.erp import Erp

AWAITING, DECIDED = ("open", "pending"), ("normal", "anomaly", "accepted")
BETTING = {"betting": "merchant = 'Grand Casino'"}
MOVES = {
    "land": 4,
    "correct": 3,
    "respell": 1,
    "delete": 2,
    "rescore": 2,
    "decide": 9,
    "stand": 5,
    "end": 2,
    "undo": 3,
}


class Member(NamedTuple):
    finding: str
    matter: str  # the kind, and a rule's name
    key: str
    amount: float
    parties: tuple[str, str]
    state: str
    verdict_of: str | None
    row_id: str
    batch: str

    @property
    def claim(self):
        return self.matter, self.key, self.amount


@dataclass
class Given:
    sequence: int
    verdict: str
    saw: list[Member]  # the whole finding
    on: list[Member]
    standing: bool
    batches: set[str] | None = None  # that had come when it was ended


class Machine:
    def __init__(self, site, seed):
        self.site, self.chance, self.erp = site, random.Random(seed), Erp(site)
        site.set(rules=BETTING, publish={"url_env": "ERP_URL"})
        self.given, self.members, self.findings, self.weeks, self.rescores = [], [], {}, 0, 0
        self.index, self.met = Index(site.table), Counter()

    def step(self, move):
        before = self.findings
        getattr(self, move)()
        self.look()
        self.check_states()
        self.check_views()
        reopened = [f for f, state in self.findings.items() if state in AWAITING and before.get(f) in DECIDED]
        assert not reopened or move in ("rescore", "decide", "stand", "undo")
        assert self.findings == before or move not in ("respell", "end")

    def land(self):
        chance, more = self.chance, []
        for card in "card 1", "card 2":
            more.append(
                {
                    "merchant": "Grand Casino",
                    "card": card,
                    "amount": chance.choice([90, 100, 900]) + chance.random(),
                }
            )
        more += [{"amount": chance.choice([300, 320, 2400]) + chance.random()}] * 2
        more += [{"amount": chance.choice([20_000, 30_000, 400_000]) + chance.random(), "card": "card 3"}]
        self.erp.add(week(self.weeks, *more)[130:])
        self.weeks += 1

    def correct(self):
        row = self.chance.choice(self.live())
        self.erp.edit(row.key, amount=f"{row.amount * self.chance.choice([0.01, 1.1]) + 1:.2f}")

    def respell(self):
        self.erp.execute("UPDATE spend SET amount = amount || '0', date = date[:10] || ' 00:00:00'")

    def delete(self):
        self.erp.delete(self.chance.choice(self.live()).key)

    def rescore(self):
        self.rescores += 1
        self.site.set(rules=BETTING | {f"over {self.rescores}": f"amount > {250 * self.rescores}"})
        with writing(self.site.table) as table:
            list(score(table, {member.batch for member in self.chance.sample(self.live(), 2)}))

    def decide(self, standing=False):
        live = [member for member in self.members if member.state != "changed"]
        # Standing verdicts are given early, so that they have something to hold for.
        early = [member for member in live if member.key.startswith("W0")]
        picked = self.chance.choice(early if standing and early else live)
        saw = [member for member in live if member.finding == picked.finding]
        on = [member for member in saw if member.state in AWAITING] or saw
        verdict = Verdict(picked.finding, self.chance.choice([*VERDICTS, "normal"]))
        if len(saw) > 1 and not standing and self.chance.random() < 0.5:
            on, verdict = [picked], verdict._replace(row_id=picked.row_id, finding=picked.finding)
        done = record(self.site.table, [verdict], "ana", standing)
        self.given.append(Given(done.sequence, verdict.verdict, saw, on, standing))

    def stand(self):
        self.decide(standing=True)

    def end(self):
        if stands := [given for given in self.given if given.standing and given.batches is None]:
            finding = self.chance.choice(stands).saw[0].finding
            history.end_standing(self.site.table, finding, "ben")
            for given in (given for given in stands if given.saw[0].finding == finding):
                given.batches = {batch.id for batch in self.site.table.batches()}

    def undo(self):
        if self.given:
            with suppress(UserError):  # a later verdict is on the same rows
                history.undo(self.site.table, (given := self.chance.choice(self.given)).sequence, "ana")
                self.given.remove(given)

    def live(self):
        amounts = self.erp.amounts()
        return [member for member in self.members if amounts.get(member.key) == member.amount]

    def look(self):
        views = Views(self.site.table.layout)
        with sql.connect() as db:
            db.execute(f"CREATE TABLE members AS {views.findings.members()}")
            self.findings = dict(
                db.sql(f"SELECT _finding, state FROM ({views.findings.every('members')})").fetchall()
            )
            found = db.sql(f"""
                SELECT _finding, concat(kind, figures::JSON->>'rule'), id, typed.amount, (card, merchant), state,
                    verdict_of, _row_id, members._batch
                FROM members JOIN {views.findings.lines} USING (_finding, _seq)
                JOIN ({views.typed()}) AS typed USING (_row_id, _seq) ORDER BY id, 2, 4
            """)
            self.members = list(map(Member._make, found.fetchall()))

    def check_states(self):
        said = {member.claim: given.verdict for given in self.given for member in given.on}
        amounts, rows = self.erp.amounts(), defaultdict(list)
        for member in self.members:
            rows[member.finding].append(member)
        for member in self.members:
            verdict, is_there = said.get(member.claim), amounts.get(member.key) == member.amount
            self.met["inherited" if member.verdict_of else member.state] += 1
            if verdict in DECIDED:
                assert member.state == verdict, member
            elif member.state in DECIDED:
                assert verdict is None and any(self.reaches(given, member, rows) for given in self.given), (
                    member
                )
            elif not is_there:
                assert member.state == "changed", member
            elif member.state == "changed":
                assert any(amounts.get(other.key) != other.amount for other in rows[member.finding]), member
            elif verdict:
                assert member.state == "pending", member

    def reaches(self, given, member, rows):
        """No further than its reviewer saw: the kind, the parties, and about the money."""
        later, seen = rows[member.finding], given.saw
        is_of_column = member.matter == "check"
        return (
            (seen[0].finding, seen[0].matter, given.verdict)
            == (member.verdict_of, member.matter, member.state)
            and (
                given.standing or (given.verdict == "normal" and member.matter in ("row", "check", "change"))
            )
            and (given.batches is None or member.batch in given.batches)
            and (is_of_column or member.parties in {each.parties for each in seen})
            and max(each.amount for each in later) <= 3 * sum(each.amount for each in seen)
        )

    def check_views(self):
        site, table = self.site, self.site.table
        shown = site.sql('SELECT _finding, state, owner, "rows", amount, kind FROM spend.findings')
        awaiting = [finding for finding in shown if finding[1] in AWAITING]
        queue = site.sql("SELECT DISTINCT _finding, _row_id FROM spend.review_queue")
        assert {finding for finding, _ in queue} <= {finding for finding, *_ in awaiting}
        assert {row for _, row in queue} == {
            member.row_id for member in self.members if member.state in AWAITING
        }
        assert tally(table).kinds() == Counter(kind for *_, kind in awaiting) and tally(table).rows == len(
            queue
        )
        with self.index.reading() as reading:
            listed = Inbox(reading, Filters(state="all")).everything()
            assert [(f.id, f.state, f.owner, f.rows, f.amount, f.kind) for f in listed] == shown
            at_stake = Inbox(reading, Filters()).at_stake()
        report = figures(table, Month.around(now(), ZoneInfo("UTC")), "arrival")
        assert (report.awaiting.findings, report.awaiting.value) == (len(awaiting), pytest.approx(at_stake))
        states = Counter(state for _, state, *_ in shown)
        assert (report.total.confirmed, report.total.changed) == (states["anomaly"], states["changed"])
        write_queue(table, file := site.root / "queue.csv")
        lines = pd.read_csv(file)
        assert list(zip(lines["_finding"], lines["at stake"], strict=True)) == [
            (f[0], f[4]) for f in awaiting
        ]
        publish_now(table)
        with closing(sqlite3.connect(site.root / "erp.db")) as db:
            published = db.execute('SELECT _finding, state, owner, "rows", amount, kind FROM spend_findings')
            assert set(published) == set(shown)
            rows = set(db.execute("SELECT _finding, _row_id FROM spend_finding_rows"))
        assert rows == set(site.sql("FROM spend.finding_rows"))


@pytest.mark.parametrize("seed", [0])
def test_no_finding_is_settled_unseen_or_opens_without_a_cause_and_all_views_agree(
    quick_cards, monkeypatch, seed
):
    monkeypatch.setenv("ERP_URL", "sqlite:///erp.db")
    machine, moves = Machine(quick_cards, seed), list(Counter(MOVES).elements())
    machine.chance.shuffle(moves)
    for move in ["land", "land", *moves]:
        machine.step(move)
    assert all(machine.met[state] for state in ("changed", "inherited", *AWAITING, *DECIDED)), machine.met
