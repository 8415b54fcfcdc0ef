"""Uses the dashboard of `tokenweir demo --traffic` as an operator would. Arguments: its link, and the gateway's URL."""

import http.client
import json
import sys
from urllib.parse import urlsplit

from tests.browser.chromium import Page, open_page

MARKUP = "<img src=x id=injected><b>模型</b>"
BACKGROUND = "getComputedStyle(document.body).backgroundColor"


def ask(gateway, model, agent="browser-test"):
    connection = http.client.HTTPConnection(urlsplit(gateway).netloc, timeout=60)
    body = json.dumps({"model": model, "messages": [{"role": "user", "content": "Hello"}]})
    headers = {"authorization": "Bearer demo-key", "x-tokenweir-agent": agent.encode()}
    connection.request("POST", "/v1/chat/completions", body, headers)
    return connection.getresponse()


def enter_key(page: Page, key):
    page.until_text("#login", "Admin key")
    page.evaluate("document.getElementById('key').focus()")
    page.call("Input.insertText", text=key)
    page.click("#login button")


def the_key_is_asked_for(page: Page, address, key):
    page.call("Page.navigate", url=address)
    page.until("document.readyState == 'complete' && document.title == 'tokenweir'")
    enter_key(page, "wrong")
    page.until_text("#refusal", "missing or wrong")
    enter_key(page, key)
    page.until_text("#state", "Live")
    page.click("#lock")
    page.until_text("#login", "Admin key")
    assert page.evaluate("sessionStorage.length") == 0


def the_link_opens_it_and_leaves_no_key_in_the_address(page: Page, link):
    page.call("Page.navigate", url=link)
    page.until_text("#state", "Live")
    assert page.evaluate("location.hash") == ""


def every_panel_fills(page: Page):
    for path in ["#traffic .column.blue", "#traffic .column.good", "#latency .trace", "#providers .column.bad"]:
        page.until(f"document.querySelector('{path}')?.getBBox().width > 0")
    page.until_text("#figures .card", r"First token\d+")
    page.until_text("#waiting", r"\d+ waiting now")
    page.until_text("#providers > div", "flaky(degraded|failing)")
    page.until_text("#providers > div", r"local.*\d of 6 slots")
    page.until_text("#spend > div", r"research\$[\d.]+ of \$120 per dayforecast\$\d")
    page.until_text("#savings", r"This month\$\d")
    page.until_text("#requests tr", "faq.*cache hit")


def a_failover_shows_its_attempts(page: Page):
    page.click("#troubled")
    page.click("#requests tr", "200 okflakysound")
    page.until_text(".detail", "request [0-9a-f]{32}.*(failed|throttled) flaky .*ok sound")
    page.click("#paused")


def clients_words_stay_text(page: Page, gateway):
    assert ask(gateway, MARKUP, agent=MARKUP).status == 404
    page.click("#requests tr", MARKUP)
    page.until_text(".detail", f"agent {MARKUP}.*model_not_found")
    assert page.evaluate("document.querySelectorAll('#injected, #requests b').length") == 0


def a_switch_takes_effect(page: Page, gateway):
    page.click("#switches button", "drain:local")
    page.until_text("#warnings", "drain:local is on")
    assert ask(gateway, "summarize").status == 503
    page.click("#switches [aria-checked=true]", "drain:local")
    page.until("!document.getElementById('warnings').textContent.includes('drain')")
    assert ask(gateway, "summarize").status != 503


def it_is_light_or_dark(page: Page):
    page.prefer("light")
    light = page.evaluate(BACKGROUND)
    page.prefer("dark")
    assert page.evaluate(BACKGROUND) != light
    page.click("#theme")
    assert page.evaluate(BACKGROUND) == light


def it_fits_a_phone(page: Page):
    page.resize(390, 800)
    page.until("innerWidth == 390 && document.documentElement.scrollWidth <= 390")


def nothing_went_wrong_or_elsewhere(page: Page, address):
    assert page.seen("Runtime.exceptionThrown") == []
    complaints = [event["entry"] for event in page.seen("Log.entryAdded") if event["entry"]["level"] == "error"]
    assert [entry for entry in complaints if "401" not in entry["text"]] == [], complaints
    urls = {event["request"]["url"] for event in page.seen("Network.requestWillBeSent")}
    assert urls and all(url.startswith(address) for url in urls), urls


def main(link, gateway):
    address, key = link.split("#key=")
    with open_page() as page:
        page.resize(1440, 1000)
        the_key_is_asked_for(page, address, key)
        the_link_opens_it_and_leaves_no_key_in_the_address(page, link)
        every_panel_fills(page)
        a_failover_shows_its_attempts(page)
        clients_words_stay_text(page, gateway)
        a_switch_takes_effect(page, gateway)
        it_is_light_or_dark(page)
        it_fits_a_phone(page)
        nothing_went_wrong_or_elsewhere(page, address)


if __name__ == "__main__":
    main(*sys.argv[1:])
