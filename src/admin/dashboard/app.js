// The key, polling, warnings and the switches.

import { showLive } from "./live.js";
import { showRequests } from "./requests.js";
import { showNoSpend, showSpend } from "./spend.js";
import { byId, element, fill } from "./view.js";

const POLL_MS = 2000;
/** Usage is read from the ledger's file, so less often. */
const USAGE_MS = 10000;
const EFFECTS = {
  cache: "No cache writes and no semantic look-ups.",
  shed: "Queue waits are short, and priorities 4 and 5 do not wait.",
  skip: "New requests pass over this plugin.",
  drain: "This provider gets no new calls.",
  fallback: "This route uses only its fallback.",
};

let latest = null;
let usageReadAt = -Infinity;
let switchesShown = "";
let timer;

const effect = (name) => EFFECTS[name.split(":")[0]] ?? "";

async function ask(path, method = "GET") {
  const headers = { authorization: `Bearer ${sessionStorage.getItem("key")}` };
  const response = await fetch(`admin/${path}`, { method, headers, signal: AbortSignal.timeout(30000) });
  if (response.ok) return response.json();
  const body = await response.json().catch(() => null);
  throw Object.assign(new Error(body?.error?.message ?? `The answer was ${response.status}.`), { status: response.status });
}

function lock(why = "") {
  sessionStorage.removeItem("key");
  latest = null;
  showBoard(false);
  fill("refusal", why);
  fill("state");
  byId("key").focus();
}

function unlock(key) {
  if (!/^[ -~]+$/.test(key)) return lock("An admin key is plain ASCII. Paste it again.");
  sessionStorage.setItem("key", key);
  usageReadAt = -Infinity;
  poll();
}

function showBoard(shown) {
  byId("login").hidden = shown;
  byId("board").hidden = byId("lock").hidden = !shown;
}

async function poll() {
  clearTimeout(timer);
  const key = sessionStorage.getItem("key");
  if (!key) return lock();
  try {
    const [data, { switches }] = await Promise.all([ask("dashboard"), ask("switches")]);
    if (key !== sessionStorage.getItem("key")) return;
    show(data, switches);
  } catch (error) {
    if (error.status === 401) return key === sessionStorage.getItem("key") && lock(error.message);
    byId("board").classList.add("stale");
    fill("state", element("span.dot.bad", `No answer from the gateway: ${error.message}`));
  }
  clearTimeout(timer);
  if (!document.hidden) timer = setTimeout(poll, POLL_MS);
}

function show(data, switches) {
  latest = data;
  showBoard(true);
  byId("board").classList.remove("stale");
  fill("host", `${data.version} on ${location.host}`);
  fill("state", element("span.dot.good", "Live"));
  showLive(data);
  if (!byId("paused").checked) showRequests(data);
  showSwitches(switches);
  showWarnings(data.gauges, switches);
  if (performance.now() - usageReadAt > USAGE_MS) {
    usageReadAt = performance.now();
    ask("usage?by=tenant,key").then((usage) => showSpend(usage, Date.parse(data.time)), (error) => showNoSpend(error.message));
  }
}

function showWarnings(gauges, switches) {
  const faults = [
    ["last_change_failed", 1, "The last reload or upgrade was refused, and the old configuration still runs."],
    ["redis_up", 0, "Redis is away, so limits and budgets are not shared."],
    ["ledger_failing", 1, "The ledger cannot be written. Usage is waiting in memory."],
  ].filter(([gauge, bad]) => gauges[gauge].some(({ value }) => value === bad));
  const turnedOn = ({ name, automatic }) =>
    element("p.warn", element("b", name), ` is on${automatic ? ", because of pressure" : ""}. ${effect(name)}`);
  const warnings = [...faults.map(([, , text]) => element("p.bad", text)), ...switches.filter(({ on }) => on).map(turnedOn)];
  // A screen reader would repeat them at each poll.
  if (warnings.map((warning) => warning.textContent).join("") !== byId("warnings").textContent) fill("warnings", warnings);
}

function showSwitches(switches) {
  // Buttons that stay keep the keyboard's focus.
  if (switchesShown === (switchesShown = JSON.stringify(switches))) return;
  fill("switches", switches.map(({ name, on, automatic }) => Object.assign(element(`button.${on ? "warn" : "grey"}`, name), {
    role: "switch",
    ariaChecked: String(on),
    title: automatic ? "On until the pressure has gone." : effect(name),
    onclick: async () => {
      if (!on && !confirm(`Turn on ${name}? ${effect(name)}`)) return;
      await ask(`switches/${encodeURIComponent(name)}`, on ? "DELETE" : "PUT").catch((error) => alert(error.message));
      poll();
    },
  })));
}

/** A fragment is never sent to a server. It is taken out of the address bar at once. */
function start() {
  const linked = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("key");
  if (!linked) return poll();
  history.replaceState(null, "", location.pathname);
  unlock(linked);
}

const root = document.documentElement;
root.dataset.theme = localStorage.getItem("theme") ?? "";
byId("theme").onclick = () => {
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("theme", (root.dataset.theme = dark ? "light" : "dark"));
};
byId("login").onsubmit = (event) => {
  event.preventDefault();
  unlock(byId("key").value.trim());
  byId("key").value = "";
};
byId("lock").onclick = () => lock();
byId("troubled").onchange = byId("paused").onchange = ({ target }) => {
  if (target.id === "troubled") byId("paused").checked = false;
  if (!byId("paused").checked) showRequests(latest);
};
addEventListener("resize", () => latest && showLive(latest));
addEventListener("hashchange", start);
document.addEventListener("visibilitychange", () => latest && !document.hidden && poll());
start();
