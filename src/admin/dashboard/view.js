// Elements and numbers. Strings only ever become text nodes, so what a client sent cannot become markup.

export const byId = (id) => document.getElementById(id);

const present = (children) => children.flat().filter((child) => child != null && child !== false);

/** `element("span.badge.good", "ok")` */
export function element(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  made.append(...present(children));
  return made;
}

export function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...present(children));
  return made;
}

export const fill = (id, ...children) => byId(id).replaceChildren(...present(children));
export const muted = (text) => element("span.muted", text);
export const badge = (tone, text) => element(`span.badge.${tone}`, text);
export const line = (left, right) => element("div.line", left, element("span.gap"), right);

export const figure = (name, value, note) => element("div.figure", muted(name), element("strong", value), note && muted(note));

/** Bars on one track. Each is `[classes, from, to]`, in shares of the track. */
export function meter(bars) {
  return element("div.meter", bars.map(([classes, from, to]) => {
    const bar = element(`i.${classes}`);
    bar.style.left = `${100 * from}%`;
    bar.style.width = `${100 * (Math.min(to, 1) - from)}%`;
    return bar;
  }));
}

export const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);

const orDash = (format) => (value) => (Number.isFinite(value) ? format(value) : "–");
const formatter = (options) => new Intl.NumberFormat("en-US", options).format;
const dollars = (options) => formatter({ style: "currency", currency: "USD", ...options });
const [small, cents, whole] = [{ maximumSignificantDigits: 2 }, {}, { maximumFractionDigits: 0 }].map(dollars);

export const count = orDash(formatter({ notation: "compact", maximumSignificantDigits: 3 }));
export const percent = orDash(formatter({ style: "percent", maximumFractionDigits: 1 }));
export const time = orDash((ms) => (ms < 999.5 ? `${ms < 10 ? +ms.toFixed(1) : Math.round(ms)} ms` : `${count(ms / 1000)} s`));
export const money = orDash((usd) => (usd > 0 && usd < 0.01 ? small : usd < 100 ? cents : whole)(usd));
export const clock = (ms) => new Date(ms).toLocaleTimeString("en-GB");
