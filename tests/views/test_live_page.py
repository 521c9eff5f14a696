import pytest
from playwright.sync_api import expect
from sklearn.metrics import roc_auc_score

from tests.server.running import FRAUD, READ, TOKENS, events, serving
from tests.views.conftest import settled

TWO_MONITORS = f"""{FRAUD}
[monitors.eta]
metrics = ["mae"]
"""


def auc_of(rows):
    return f"{roc_auc_score([row['label'] for row in rows], [row['score'] for row in rows]):.3f}"


def test_the_page_follows_events_and_keeps_what_the_reader_chose(visit, tmp_path):
    with serving(TWO_MONITORS, tmp_path) as service:
        page = settled(visit(f"{service.url}/"))
        expect(page.locator("#verdict-state")).to_have_text("Too little data")
        expect(page.locator("#connection")).to_have_text("Live")
        headline = page.locator(".tile .figure").first

        rows = [row for hour in range(3) for row in events(200, hour)]
        service.post("fraud", rows).raise_for_status()
        expect(headline).to_have_text(auc_of(rows))
        page.locator("#slider").fill("5")
        threshold = float(page.locator("#threshold").inner_text())

        later = events(300, 3, skill=0)
        service.post("fraud", later).raise_for_status()
        expect(headline).to_have_text(auc_of(rows + later))
        assert float(page.locator("#threshold").inner_text()) == pytest.approx(threshold, abs=0.03)
        volume = settled(page).locator("#timeline .chart").nth(2)
        assert volume.evaluate("(chart) => chart.data[0].y") == [200, 200, 200, 300]

        service.post("eta", [{"label": 10, "prediction": 12.5}]).raise_for_status()
        page.get_by_role("button", name="eta").click()
        expect(headline).to_have_text("2.500")
        expect(page.locator("#timeline")).to_be_hidden()
        assert page.url.endswith("?monitor=eta")
        assert page.complaints == []

    expect(page.locator("#connection")).to_have_text("Not updating")
    expect(page.locator("#problem")).to_contain_text("may be out of date")
    page.close()
    assert all("net::ERR_" in text or "503" in text for text in page.complaints)
    page.complaints.clear()


def test_a_service_with_a_token_shows_nothing_until_it_is_given(visit, tmp_path):
    with serving(FRAUD, tmp_path, env=TOKENS) as service:
        page = visit(f"{service.url}/")
        page.get_by_label("Read token").fill("not the token")
        page.get_by_role("button", name="Open").click()
        expect(page.locator("#sign-in-note")).to_contain_text("refused")
        expect(page.locator("#content")).to_be_hidden()
        page.get_by_label("Read token").fill(READ)
        page.get_by_role("button", name="Open").click()
        expect(page.locator("h1")).to_have_text("fraud")
        assert READ not in page.url
        page.close()
    # The browser itself logs each refusal.
    assert ["401" in text for text in page.complaints] == [True, True]
    page.complaints.clear()
