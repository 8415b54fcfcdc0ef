// What the last minutes looked like: the headline figures, the charts and the providers.

import { chart, strip } from "./chart.js";
import { badge, byId, count, element, figure, fill, line, muted, percent, sum, time } from "./view.js";

const [SHORTEST_SPAN, LONGEST_SPAN] = [60, 300];
/** A percentile goes by this many steps, since one alone may hold few requests. */
const SMOOTHING = 5;
const OUTCOMES = [["answered", "blue"], ["cached", "good"], ["refused", "warn"], ["failed", "bad"], ["other", "grey"]];
const IDLE = { ...Object.fromEntries(OUTCOMES.map(([name]) => [name, 0])), tokens: 0, first_token: [], queued: [], providers: [] };

const requestsIn = (step) => sum(OUTCOMES, ([name]) => step[name]);
const valueOf = (series) => sum(series, ({ value }) => value);

/** `bins` are pairs of a time and a count. */
function percentile(bins, share) {
  let left = share * sum(bins, ([, count]) => count);
  return bins.toSorted(([one], [other]) => one - other).find(([, count]) => (left -= count) <= 0)?.[0] ?? null;
}

export function showLive({ time: now, recent, gauges, providers }) {
  const seconds = recent.step_seconds;
  const length = Math.min(Math.max(recent.step, SHORTEST_SPAN / seconds), LONGEST_SPAN / seconds);
  const known = new Map(recent.steps.map((step) => [step.number, step]));
  // The step that is being filled would always look like a drop.
  const numbers = Array.from({ length }, (_, index) => recent.step - length + index);
  const steps = numbers.map((number) => known.get(number) ?? IDLE);
  const times = numbers.map((number) => Date.parse(now) - recent.now_ms + (number + 1) * seconds * 1000);
  const minute = steps.slice(-Math.min(60 / seconds, Math.max(recent.step, 1)));

  showFigures(minute, minute.length * seconds, gauges);
  const rate = (name, tone) => ({ name, tone, values: steps.map((step) => step[name] / seconds) });
  chart(byId("traffic"), { times, format: count, least: 1, stacked: true, series: OUTCOMES.map((outcome) => rate(...outcome)) });

  const around = (index, field) => steps.slice(Math.max(0, index + 1 - SMOOTHING), index + 1).flatMap((step) => step[field]);
  const percentiles = (field, none) => [["95th percentile", "violet", 0.95], ["median", "blue", 0.5]].map(([name, tone, share]) => (
    { name, tone, values: steps.map((_, index) => percentile(around(index, field), share) ?? none) }
  ));
  chart(byId("latency"), { times, format: time, least: 10, series: percentiles("first_token", null) });
  fill("waiting", `waits of the calls that queued · ${count(valueOf(gauges.queue_depth))} waiting now`);
  chart(byId("queue"), { times, format: time, least: 100, series: percentiles("queued", 0) });

  fill("providers", providers.map((name) => provider(name, steps.slice(-60 / seconds), gauges)));
  fill("stored", `${count(valueOf(gauges.cache_entries))} entries in ${(valueOf(gauges.cache_bytes) / 2 ** 20).toFixed(1)} MiB`);
}

function showFigures(steps, seconds, gauges) {
  const [requests, firstTokens] = [sum(steps, requestsIn), steps.flatMap((step) => step.first_token)];
  const share = (name) => percent(sum(steps, (step) => step[name]) / requests);
  const figures = [
    figure("Requests a second", count(requests / seconds), `${count(requests)} in the last minute`),
    figure("Tokens a second", count(sum(steps, (step) => step.tokens) / seconds), "input and output"),
    figure("First token", time(percentile(firstTokens, 0.5)), `95% within ${time(percentile(firstTokens, 0.95))}`),
    figure("Failed", share("failed"), `${share("refused")} refused`),
    figure("From the cache", share("cached"), "of all requests"),
    figure("In flight", count(valueOf(gauges.in_flight)), `${count(valueOf(gauges.queue_depth))} in the queue`),
  ];
  fill("figures", figures.map((figure) => element("div.card", figure)));
}

function provider(name, steps, gauges) {
  const own = (gauge) => gauges[gauge].filter((series) => series.provider === name);
  const values = (field) => steps.map((step) => step.providers.find((tally) => tally.name === name)?.[field] ?? 0);
  const [ok, failed] = ["ok", "failed"].map((field) => sum(values(field), Number));
  const instances = (series) => new Set(series.map(({ instance }) => instance)).size;
  const [all, out] = [own("instance_up"), own("instance_up").filter(({ value }) => !value)].map(instances);

  let health = ["good", "healthy"];
  if (out) health = [out === all ? "bad" : "warn", `${out} of ${all} out`];
  else if (failed > ok) health = ["bad", "failing"];
  else if (failed > ok / 20) health = ["warn", "degraded"];
  else if (!ok) health = ["grey", "idle"];

  const slots = own("provider_window").length > 0 && muted(`${valueOf(own("provider_in_flight"))} of ${valueOf(own("provider_window"))} slots`);
  return element(
    "div",
    line([element("b", name), badge(...health)], slots),
    strip([{ tone: "good", values: values("ok") }, { tone: "bad", values: values("failed") }]),
    line(muted(`${count(ok + failed)} attempts`), muted(`${percent(failed / (ok + failed))} failed`)),
  );
}
