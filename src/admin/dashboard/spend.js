// Money, from `/admin/usage?by=tenant,key`: budgets with their forecasts, and what the cache saved.

import { count, element, figure, fill, line, meter, money, muted, percent, sum } from "./view.js";

const MOST_ROWS = 100;

export function showSpend(usage, now) {
  const byTenant = Map.groupBy(usage.rows, (row) => row.tenant);
  const budgets = usage.budgets.map((budget) => {
    const rows = (byTenant.get(budget.tenant) ?? []).filter((row) => budget.key == null || row.key === budget.key);
    // The month's forecast holds a rate of spending, which serves for any period.
    const rate = sum(rows, (row) => row.forecast_usd - row.cost_usd) / (Date.parse(usage.to) - now);
    return { ...budget, forecast: budget.spent_usd + Math.max(0, rate * (Date.parse(budget.resets_at) - now)) };
  });
  budgets.sort((one, other) => other.forecast / other.limit_usd - one.forecast / one.limit_usd);

  const bound = new Set(budgets.filter(({ key }) => key == null).map(({ tenant }) => tenant));
  const unbound = [...byTenant].filter(([tenant]) => !bound.has(tenant));
  const rows = [...budgets.slice(0, MOST_ROWS).map(budgetRow), ...unbound.slice(0, MOST_ROWS).map(plainRow)];
  fill("spend", rows.length ? rows : muted("Nothing has been spent this month."));

  const { saved_usd, saved_tokens, cache_hits, cost_usd } = usage.total;
  fill(
    "savings",
    figure("This month", money(saved_usd)),
    figure("Off the bill", percent(saved_usd / (saved_usd + cost_usd))),
    figure("Hits", count(cache_hits)),
    figure("Tokens", count(saved_tokens)),
  );
}

export function showNoSpend(why) {
  for (const id of ["spend", "savings"]) fill(id, muted(why));
}

function budgetRow({ tenant, key, per, limit_usd: limit, spent_usd: spent, forecast }) {
  const tone = spent >= limit ? "bad" : forecast > limit ? "warn" : "blue";
  const name = element("b", key == null ? tenant : `${tenant} / ${key}`);
  return element(
    "div",
    line([name, muted(`${money(spent)} of ${money(limit)} per ${per}`)], [muted("forecast"), element(`b.${tone}`, money(forecast))]),
    meter([[`${tone}.faint`, 0, forecast / limit], [tone, 0, spent / limit]]),
  );
}

function plainRow([tenant, rows]) {
  const [spent, forecast] = ["cost_usd", "forecast_usd"].map((field) => money(sum(rows, (row) => row[field])));
  return line([element("b", tenant ?? "everyone"), muted(`${spent} this month, no budget`)], [muted("forecast"), element("b", forecast)]);
}
