// The table of recent requests. Opening a row shows its attempts, and holds the table still.

import { badge, byId, clock, count, element, fill, meter, money, muted, time } from "./view.js";

const TONES = { ok: "good", refused: "warn", failed: "bad", client_error: "grey", cancelled: "grey" };
const COLUMNS = 11;

const toneOf = (attempt) => (attempt.failed ? "bad" : attempt.result === "ok" ? "blue" : "grey");
const wide = (selector, ...children) => element(selector, Object.assign(element("td", ...children), { colSpan: COLUMNS }));

export function showRequests({ time: now, recent }) {
  const requests = byId("troubled").checked ? recent.troubled : recent.requests;
  const longest = Math.max(1, ...requests.map((request) => request.duration_ms));
  const rows = requests.map((request) => row(request, Date.parse(now) - recent.now_ms, longest));
  fill("requests", rows.length ? rows : wide("tr", muted("None yet.")));
}

function row(request, epoch, longest) {
  const { attempts, cache, outcome, status } = request;
  const fromCache = !attempts.length && outcome === "ok" && cache != null;
  const instead = fromCache ? badge("good", `cache ${cache}`) : muted(request.reason ?? "");
  const bars = attempts.map((attempt) => [toneOf(attempt), attempt.began_ms / longest, attempt.ended_ms / longest]);
  const waited = request.queue_ms && attempts.length ? [["warn.faint", 0, attempts.at(-1).began_ms / longest]] : [];
  const made = element(
    "tr",
    element("td.muted", clock(epoch + request.ended_ms)),
    [request.tenant, request.route, request.model].map((name) => element("td", name ?? "–")),
    element("td", badge(TONES[outcome], `${status ?? 499} ${outcome.replace("_", " ")}`)),
    element("td", attempts.length ? attempts.map((attempt) => badge(toneOf(attempt), attempt.provider)) : instead),
    element("td", meter([...waited, ...bars])),
    [time(request.first_token_ms), time(request.duration_ms), count(request.tokens), money(request.cost_usd)]
      .map((text) => element("td.number", text)),
  );
  const toggle = () => {
    const open = made.ariaExpanded !== "true";
    made.ariaExpanded = String(open);
    if (open) made.after(detail(request));
    else made.nextSibling.remove();
    byId("paused").checked = byId("requests").querySelector(".detail") != null;
  };
  return Object.assign(made, { tabIndex: 0, ariaExpanded: "false", onclick: toggle, onkeydown: ({ key }) => key === "Enter" && toggle() });
}

function detail({ id, agent, model, reason, queue_ms, attempts }) {
  const facts = [["request", id], ["agent", agent], ["model", model], ["queued", queue_ms && time(queue_ms)], ["reason", reason]];
  return wide(
    "tr.detail",
    element("p", facts.filter(([, value]) => value).flatMap(([name, value]) => [muted(`${name} `), element("bdi", value), "\u2003"])),
    attempts.map((attempt) => element(
      "p",
      badge(toneOf(attempt), attempt.result),
      ` ${attempt.provider} `,
      attempt.reason ?? "",
      muted(` from ${time(attempt.began_ms)} to ${time(attempt.ended_ms)}, as `),
      element("bdi.muted", attempt.model),
    )),
  );
}
