// Charts over time, as SVG. A series is `{ name, tone, values }`, with null where nothing was measured.

import { clock, element, shape, sum } from "./view.js";

const HEIGHT = 168;
const MARGIN = { left: 48, top: 8, bottom: 20 };

/** A round step, of which four or fewer reach `highest`. */
function tickStep(highest) {
  const power = 10 ** Math.floor(Math.log10(highest / 4));
  return [1, 2, 5, 10].map((factor) => factor * power).find((step) => step * 4 >= highest);
}

const total = (series, index) => sum(series, ({ values }) => values[index] ?? 0);

function columns(series, x, y, width) {
  const below = [];
  return series.map(({ tone, values }) => {
    const boxes = values.map((value, index) => {
      const base = below[index] ?? 0;
      below[index] = base + value;
      return value ? `M${x(index) - width / 2},${y(base)}V${y(base + value)}h${width}V${y(base)}z` : "";
    });
    return shape("path", { class: `column ${tone}`, d: boxes.join("") });
  });
}

function lines(series, x, y) {
  return series.flatMap(({ tone, values }) => {
    const runs = [];
    values.forEach((value, index) => {
      if (value == null) return;
      if (values[index - 1] == null) runs.push([]);
      runs.at(-1).push([x(index), y(value)]);
    });
    const area = (run) => `M${run[0][0]},${y(0)}L${run.join("L")}V${y(0)}z`;
    return [
      shape("path", { class: `area ${tone}`, d: runs.map(area).join("") }),
      shape("path", { class: `trace ${tone}`, d: runs.map((run) => `M${run.join("L")}h0`).join("") }),
    ];
  });
}

/** `times` has the moment of each value. The axis reaches at least `least`. Pointing shows values in the legend. */
export function chart(box, { times, series, format, least, stacked = false }) {
  const width = box.clientWidth;
  const heights = stacked ? times.map((_, index) => total(series, index)) : series.flatMap(({ values }) => values);
  const highest = Math.max(least, ...heights);
  const step = tickStep(highest);
  const ticks = Array.from({ length: Math.ceil(highest / step) + 1 }, (_, index) => index * step);
  const slot = (width - MARGIN.left) / times.length;
  const x = (index) => MARGIN.left + (index + 0.5) * slot;
  const y = (value) => MARGIN.top + (HEIGHT - MARGIN.top - MARGIN.bottom) * (1 - value / ticks.at(-1));
  const label = (left, top, anchor, text) => shape("text", { x: left, y: top, "text-anchor": anchor }, text);

  const cursor = shape("line", { class: "cursor", y1: MARGIN.top, y2: y(0) });
  const legend = element("div.legend");
  const point = () => {
    const index = Math.floor((box.pointerAt - MARGIN.left) / slot);
    const inside = index in times;
    for (const end of ["x1", "x2"]) cursor.setAttribute(end, inside ? x(index) : -1);
    const entry = ({ name, tone, values }) => element(`span.dot.${tone}`, inside ? `${name} ${format(values[index])}` : name);
    legend.replaceChildren(...series.map(entry));
    legend.title = inside ? clock(times[index]) : "";
  };
  box.onpointermove = box.onpointerleave = (event) => {
    box.pointerAt = event.type === "pointermove" ? event.clientX - box.getBoundingClientRect().left : NaN;
    point();
  };
  point();

  const drawing = shape(
    "svg",
    { role: "img", "aria-label": box.previousElementSibling.textContent },
    ticks.map((tick) => shape("line", { class: "rule", x1: MARGIN.left, x2: width, y1: y(tick), y2: y(tick) })),
    ticks.map((tick) => label(MARGIN.left - 7, y(tick) + 4, "end", tick ? format(tick) : "0")),
    label(MARGIN.left, HEIGHT - 3, "start", clock(times[0])),
    label((MARGIN.left + width) / 2, HEIGHT - 3, "middle", clock(times[times.length >> 1])),
    label(width, HEIGHT - 3, "end", clock(times.at(-1))),
    stacked ? columns(series, x, y, slot * 0.78) : lines(series, x, y),
    cursor,
  );
  box.replaceChildren(drawing, legend);
}

/** Stacked columns with no axes. */
export function strip(series) {
  const { values } = series[0];
  const highest = Math.max(1, ...values.map((_, index) => total(series, index)));
  const attributes = { class: "strip", viewBox: `0 0 ${values.length} 1`, preserveAspectRatio: "none" };
  return shape("svg", attributes, columns(series, (index) => index + 0.5, (value) => 1 - value / highest, 0.72));
}
